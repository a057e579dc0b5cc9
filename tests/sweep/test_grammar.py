import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from torchbo import Choice, ConfigError, Float, Int, Ordinal
from torchbo.sweep import grammar


def read(text):
    return grammar.parameter(grammar.parse(f"key={text}"), ["adam", "adamw", "sgd"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("interval(0, 1)", Float(0, 1)),
        ("tag(log, interval(1e-5, 1e-1))", Float(1e-5, 0.1, log=True)),
        ("int(interval(1, 6))", Int(1, 6)),
        ("tag(log, int(interval(1, 64)))", Int(1, 64, log=True)),
        ("int(tag(log, interval(1, 64)))", Int(1, 64, log=True)),
        ("range(1, 6)", Int(1, 5)),
        ("range(4)", Int(0, 3)),
        ("range(0, 10, 5)", Int(0, 5, step=5)),
        ("range(10, 0, -3)", Int(1, 10, step=3)),
        ("range(0, 0.9, 0.3)", Ordinal([0.0, 0.3, 0.6])),
        ("tag(unordered, range(3))", Choice([0, 1, 2])),
        ("256,64,128", Ordinal([64, 128, 256])),
        ("tag(log, choice(0.1, 0.01, 1))", Ordinal([0.01, 0.1, 1])),
        ("tag(unordered, choice(3, 1, 2))", Choice([3, 1, 2])),
        ("1,2", Choice([1, 2])),
        ("true,false,null", Choice([True, False, None])),
        ("'1',1,[1,'a,b'],{k:'v'}", Choice(["1", 1, [1, "a,b"], {"k": "v"}])),
        ("glob(adam*, exclude=adamw)", Choice(["adam"])),
    ],
)
def test_sweeps_become_parameters(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tag(lgo, interval(1, 2))", "Unknown tag 'lgo'.*'log'"),
        ("interval(1, 0)", "reversed"),
        ("interval(1, 1)", "empty"),
        ("range(5, 1)", "empty"),
        ("range(0, 1, 0)", "step"),
        ("tag(log, interval(0, 1))", "reaches zero"),
        ("tag(log, choice(a, b))", "above zero"),
        ("tag(unordered, interval(0, 1))", "always ordered"),
        ("range(0, 1, 1e-9)", r"Use interval"),
        ("a,b,a", "twice"),
        ("glob(rms*)", "matches no option"),
    ],
)
def test_bad_sweeps_are_refused_with_their_text(text, message):
    with pytest.raises(ConfigError, match=f"In key=.*{message}"):
        read(text)


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
awkward = st.sampled_from(["null", "TRUE", "1e3", "nan", "a,b", "it's", '"', "\\", "a\\'", " ", "", "range(3)"])
keys = st.from_regex(r"k[a-z:, =]*z", fullmatch=True)
values = st.recursive(scalars | awkward, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=5)


@given(values)
@settings(deadline=None)
def test_a_value_reads_back_from_its_override(value):
    override = grammar.parse(f"key={grammar.literal(value)}")
    assert not override.is_sweep_override()
    assert repr(override.value()) == repr(value)


@pytest.mark.parametrize("path", ["/a b/c,d", "/runs/${name}", "a\\${b}", "7"])
def test_a_path_is_never_interpolated(path):
    assert OmegaConf.create({"key": grammar.parse(f"key={grammar.path_literal(path)}").value()}).key == path
