import math

import pytest

import torchbo as tb
from torchbo.sheets import read_frame, read_results, read_rows

STUDY = tb.Study(
    {"temp": tb.Float(20, 2000), "stir rate": tb.Int(1, 9), "base": tb.Choice(["KOH", "NaH"])},
    objectives={"yield": "maximize"},
    constraints=["cost <= 5"],
    strategy="random",
)
CLEAN = "temp,stir rate,base,yield,cost\n1200.5,3,KOH,-0.25,1.125\n30.0,9,NaH,0.5,2.0\n"
RESULTS = [
    ({"temp": 1200.5, "stir rate": 3, "base": "KOH"}, {"yield": -0.25, "cost": 1.125}),
    ({"temp": 30.0, "stir rate": 9, "base": "NaH"}, {"yield": 0.5, "cost": 2.0}),
]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons with decimal commas": SEMICOLONS,
    "semicolons with decimal points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "declared delimiter": "sep=;\n" + SEMICOLONS,
    "title": "Screening, week 3\n\n" + CLEAN,
    "padded title": "Screening, week 3;;;;\n;;;;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "row numbers": "".join(f"{n},{line}\n" for n, line in zip(["", 0, 1], CLEAN.splitlines(), strict=True)),
    "repeated header": CLEAN.replace("30.0", "temp,stir rate,base,yield,cost\n30.0"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands with decimal commas": SEMICOLONS.replace("1200,5", "1.200,5"),
    "whole numbers with a point": CLEAN.replace(",3,", ",3.0,").replace(",9,", ",9.0,"),
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "sheet.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_result(saved, form):
    path = saved(SAVED[form])
    assert read_results(path, STUDY.space, STUDY.goals) == RESULTS
    frame = read_frame(path)
    assert frame.to_dict("records") == [params | metrics for params, metrics in RESULTS]
    assert [dtype.kind for dtype in frame.dtypes] == list("fiOff")


def test_letter_case_order_and_notes_do_not_matter(saved):
    text = "Notes,COST,Yield,Base,Stir_Rate,Temp\nfoamed,1.125,-0.25,koh,3.0,1200.5\n,2,0.5,NAH,9,30\n"
    assert read_results(saved(text), STUDY.space, STUDY.goals) == RESULTS


def test_unmeasured_failed_and_unfinished_rows(saved):
    rows = ["30,1,KOH,,,", "30,2,KOH,n/a,1,", "30,3,KOH,failed,,", "30,4,KOH,1,1,failed", "30,5,KOH,,,RUNNING"]
    path = saved("\n".join(["temp,stir rate,base,yield,cost,state", *rows]))
    point, partial, failed = (metrics for _, metrics in read_results(path, STUDY.space, STUDY.goals))
    assert (point, partial) == ({}, {"cost": 1.0})
    assert math.isnan(failed["yield"])
    assert [row.state for row in read_rows(path, STUDY.space, STUDY.goals)][3:] == ["failed", "running"]


def test_a_conditional_parameter_may_be_empty_only_where_it_does_not_exist(saved):
    space = {"opt": tb.Choice(["sgd", "adam"]), "momentum": tb.Float(0, 1)}
    study = tb.Study(space, conditions={"momentum": "opt == sgd"}, strategy="random")
    found = read_results(saved("opt,momentum,value\nadam,,1\nadam,-,2\nsgd,0.5,3\n"), study.space, study.goals)
    assert [params for params, _ in found] == [{"opt": "adam"}, {"opt": "adam"}, {"opt": "sgd", "momentum": 0.5}]
    with pytest.raises(tb.ConfigError, match="row 2, column 'momentum': the cell is empty"):
        read_results(saved("opt,momentum,value\nsgd,,1\n"), study.space, study.goals)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1200.5", '"1,200"'), "row 2, column 'temp': '1,200' could mean 1200 or 1.2"),
        (SEMICOLONS.replace("1200,5", "1.200"), "row 2, column 'temp': '1.200' could mean 1200 or 1.2"),
        (CLEAN.replace("0.5,2", "0,5,2"), "row 3: it has 6 cells"),
        (CLEAN.replace("0.5,2", "50%,2"), "row 3, column 'yield': '50%' is not a"),
        (CLEAN.replace("30.0", "3O"), "row 3, column 'temp': '3O'"),
        (CLEAN.replace(",9,", ",,"), "row 3, column 'stir rate': the cell is empty"),
        (CLEAN + "Total,12,KOH,0.25,3.125\n", "row 4, column 'temp': 'Total'"),
        (CLEAN.replace("NaH", '"NaH'), "row 3: unexpected end of data"),
        (CLEAN.replace("cost", "yield"), "two columns are named 'yield'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("KOH", "é").encode("cp1252"), "not UTF-8"),
        ("\n\n", "is empty"),
    ],
)
def test_doubtful_files_are_refused_by_both_readers(saved, text, message):
    for read in (read_frame, lambda path: read_results(path, STUDY.space, STUDY.goals)):
        with pytest.raises(tb.ConfigError, match=message):
            read(saved(text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("yield", "yeild", "no column 'yield'. Did you mean 'yeild'"),
        ("30.0", "3", "row 3, column 'temp': '3' is not allowed. It must be real from 20 to 2000"),
        ("NaH", "LiH", "row 3, column 'base': 'LiH' is not allowed. It must be one of 'KOH', 'NaH'"),
        ("cost", "Yield", "both 'yield' and 'Yield' name 'yield'"),
    ],
)
def test_results_must_fit_the_study(saved, old, new, message):
    with pytest.raises(tb.ConfigError, match=message):
        read_results(saved(CLEAN.replace(old, new)), STUDY.space, STUDY.goals)


def test_a_pool_keeps_labels_flags_and_settings_among_numbers(saved):
    frame = read_frame(saved("id,ion,bias,depth\n007,Na,TRUE,auto\n010,K,false,auto\n1,None,True,3\n2,K,True,4\n"))
    assert frame.to_dict("list") == {
        "id": ["007", "010", "1", "2"],
        "ion": ["Na", "K", "None", "K"],
        "bias": [True, False, True, True],
        "depth": ["auto", "auto", 3, 4],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [("1,a\n2,b\n", "Put a row of names above"), ("time\n5 min\n10 min\n20 min\n", "carry the unit 'min'")],
)
def test_a_pool_that_would_be_misread_is_refused(saved, text, message):
    with pytest.raises(tb.ConfigError, match=message):
        read_frame(saved(text))


def test_a_study_takes_a_pool_and_a_head_start_from_files(saved):
    assert tb.Study(pool=saved("a;b\n0,5;x\n1,5;x\n"), strategy="random").space.parameters["a"].values == (0.5, 1.5)
    study = tb.Study(STUDY.space.parameters, objectives={"yield": "maximize"}, start_from=saved(SEMICOLONS))
    assert study.best.params == RESULTS[1][0]
