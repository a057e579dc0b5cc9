"""What a report says, section by section."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from torchbo import table
from torchbo.devices import threads_for
from torchbo.errors import TorchboError
from torchbo.history import History
from torchbo.reports import findings
from torchbo.reports.blocks import Block, Charts, Code, Group, Table, Text, drawn
from torchbo.reports.redaction import Redactor
from torchbo.reports.strategy_sections import strategy_sections
from torchbo.reports.summary import pairs
from torchbo.reports.trial_charts import MOST_CURVES, TrialCharts
from torchbo.reports.winners import Describe
from torchbo.study import Study
from torchbo.trial import Prediction, Trial

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

FEWEST_RESULTS = 5  # below which a model shows little but its prior
_MOST_CAUSES, _MOST_CURVE_CHARTS, _MOST_PAIRED = 30, 6, 4
_TRACEBACK_CHARACTERS = 8_000


def figures(study: Study) -> "dict[str, Figure]":
    """The report's charts as plotly figures, by names such as `progress/loss` and `slice/loss/lr`."""
    from plotly.graph_objects import Figure

    def collect(blocks: Sequence[Block]) -> Iterator[tuple[str, Any]]:
        for block in blocks:
            if isinstance(block, Charts):
                yield from block.charts.items()
            elif isinstance(block, Group):
                yield from collect(block.blocks)

    return {name: Figure(chart) for name, chart in collect(sections(study))}


def importance(study: Study) -> dict[str, dict[str, float]]:
    """Objective -> parameter -> its total Sobol index under the surrogate, the largest first."""
    from torchbo.reports.model import Model

    if not _has_enough(history := study.history):
        raise TorchboError(f"Importance needs {FEWEST_RESULTS} results, and two for each metric. Run more trials.")
    return {
        name: dict(sorted(zip(study.space.parameters, shares, strict=True), key=lambda entry: -entry[1]))
        for name, shares in zip(
            study.goals.objectives, Model(history, study.options).importance.total.T.tolist(), strict=True
        )
    }


def _has_enough(history: History) -> bool:
    return (
        history.can_be_modelled
        and (history.in_state("completed") | history.in_state("stopped")).sum() >= FEWEST_RESULTS
    )


def sections(study: Study, describe: Describe | None = None, model: bool = True) -> list[Group]:
    history, goals = study.history, study.goals
    charts, redact = TrialCharts(history), Redactor(study.notes, study.space.parameters)
    modelled = _Modelled([], [], [], [])
    if model and _has_enough(history):
        modelled = _from_model(study, history)
    elif model and history.trials:
        waiting = Text(f"Importance and predictions appear once there are {FEWEST_RESULTS} results.")
        modelled.groups.append(Group("Model", [waiting]))
    warnings = [*findings.about_results(history, charts.front, modelled.idle), *modelled.doubts]
    result: list[Block] = [Text(text, warning=True) for text in warnings]
    result += _winners(history, charts.front, modelled.expected, describe, redact)
    progress = {"hypervolume": charts.hypervolume()} if len(goals.objectives) > 1 else {}
    progress |= {f"progress/{name}": charts.progress(name) for name in goals.objectives}
    groups = [
        Group("Result", result),
        _trade_offs(history, charts, modelled.expected),
        Group("Progress", drawn(progress)),
        *modelled.groups,
        Group("Learning curves", _curves(history, charts)),
        Group("Timeline", drawn({"timeline": charts.timeline(time.time())})),
        Group("Failures", _failures(history.trials, redact)),
        Group("Trials", _trial_table(history, redact)),
        Group("Search space", _space(history)),
    ]
    return [group for group in groups if group.blocks]


class _Modelled(NamedTuple):
    groups: list[Group]
    expected: list[Prediction]  # the front
    doubts: list[str]
    idle: list[str]  # parameters with no effect on any objective


def _from_model(study: Study, history: History) -> _Modelled:
    from torchbo.reports.model import MOST_TRIALS, Model
    from torchbo.reports.model_sections import model_sections

    with threads_for(MOST_TRIALS):
        model = Model(history, study.options)
        calibrations = {name: model.calibration(box) for box, name in enumerate(history.goals.metrics)}
        groups, m = list(model_sections(model, calibrations)), len(history.goals.objectives)
        expected = model.front(untried=m == 2) if m <= 2 else []
    if (used := len(model.history.inside)) < len(history.inside):
        note = f"The report's model is fitted to {used} of the {len(history.inside):,} trials: the best, and a sample."
        groups[0].blocks.insert(0, Text(note))
    doubts = [text for name, found in calibrations.items() for text in findings.about_model(name, found)]
    shares = zip(history.space.parameters, model.importance.total.max(1), strict=True)
    idle = [name for name, share in shares if share < findings.IDLE_SHARE and not doubts]
    return _Modelled([*groups, *strategy_sections(study)], expected, doubts, idle)


def _winners(
    history: History, front: list[Trial], expected: list[Prediction], describe: Describe | None, redact: Redactor
) -> list[Block]:
    goals, shown = history.goals, front or history.nearest_misses()
    if not shown:
        return [Text("No configuration has a full result yet." if history.trials else "No trial has run yet.")]
    names = [name for name in history.space.parameters if any(name in trial.params for trial in shown)]
    rows = [[t.number, *map(t.metrics.get, goals.metrics), *(_cell(t, name) for name in names)] for t in shown]
    single = len(goals.objectives) == 1
    about = (
        "The best feasible result, as observed."
        if single
        else "The feasible results that no other beats in every objective."
    )
    blocks: list[Block] = [
        Text(about if front else "The nearest misses."),
        Table(["trial", *goals.metrics, *names], rows),
    ]
    commands: list[Block] = []
    for trial in shown if describe else ():
        facts = describe(trial) if describe else {}
        if command := facts.get("command") or " ".join(facts.get("overrides", ())):
            commands += [
                Text(f"Reproduce trial {trial.number} with" + " the overrides" * ("command" not in facts) + ":"),
                Code(redact(command)),
            ]
    blocks += commands[:2] + [Group("Commands for the others", commands[2:], folded=True)] * (len(commands) > 2)
    if single and front and expected and expected[0].params != front[0].params:
        pick = expected[0]
        who = "another configuration" if pick.trial is None else f"trial {pick.trial}"
        blocks.append(
            Text(
                f"Allowing for noise, the model prefers {who} ({', '.join(pairs(pick.params))}), "
                f"and expects {', '.join(pairs(pick.metrics))} of it."
            )
        )
    return blocks


def _cell(trial: Trial, name: str) -> Any:
    """None is an empty cell, for a parameter that does not exist in this trial."""
    return "null" if name in trial.params and trial.params[name] is None else trial.params.get(name)


def _trade_offs(history: History, charts: TrialCharts, expected: list[Prediction]) -> Group:
    goals = history.goals
    first, *others = objectives = list(goals.objectives)
    if not others:
        return Group(
            "Constraints", drawn({f"constraint/{name}": charts.trade_off(name, first) for name in goals.metrics[1:]})
        )
    couples = itertools.combinations(objectives[:_MOST_PAIRED], 2)
    views = {f"pareto/{across}/{up}": charts.trade_off(across, up, expected) for across, up in couples}
    if len(objectives) > 2 and charts.front:
        views["pareto_profiles"] = charts.front_profiles()
    return Group("Pareto front", drawn(views))


def _curves(history: History, charts: TrialCharts) -> list[Block]:
    having = [trial for trial in history.trials if trial.curves]
    names = dict.fromkeys(name for trial in having for name in trial.curves)
    chosen = sorted(names, key=lambda name: name not in history.goals.metrics)[:_MOST_CURVE_CHARTS]
    note = [Text(f"Of the winners and the latest {MOST_CURVES} trials.")] * (len(having) > MOST_CURVES)
    return [*note, *drawn({f"curves/{name}": charts.learning_curves(name) for name in chosen})]


def _failures(trials: Sequence[Trial], redact: Redactor) -> list[Block]:
    blocks: list[Block] = []
    groups = findings.failures_by_cause(trials)
    for group in groups[:_MOST_CAUSES]:
        first, cause = group[0], redact(group[0].cause or "no cause was recorded")
        numbers = ", ".join(str(trial.number) for trial in group[:50]) + ", …" * (len(group) > 50)
        where = f"Trials {numbers}. " * (len(group) > 1) + f"Trial {first.number} had {', '.join(pairs(first.params))}."
        details = Code(redact(first.notes.get("traceback") or cause)[-_TRACEBACK_CHARACTERS:])
        blocks.append(Group(f"{len(group)} × {cause:.160}", [Text(where), details], folded=True))
    rest = len(groups) - _MOST_CAUSES
    return blocks + [Text(f"The table of trials has {rest} rarer causes.")] * (rest > 0)


def _trial_table(history: History, redact: Redactor) -> list[Block]:
    header, rows = table.rows(history.trials, history.space)
    for trial, row in zip(history.trials, rows, strict=True):
        row[2 : 2 + len(history.space)] = [_cell(trial, name) for name in history.space.parameters]
        if trial.state == "completed" and history.goals.violated(trial.metrics):
            row[1] = "infeasible"
        if trial.cause:
            row[-1] = redact(trial.cause)[:300]
    return [Table(header, rows)] if rows else []


def _space(history: History) -> list[Block]:
    space = history.space
    rows = [list(row) for row in space.describe().items()]
    notes = [f"Only the {len(space.pool.numbers):,} designs of a pool are searched."] if space.pool else []
    notes += [f"Subject to {rule.text}." for rule in space.rules]
    return [Table(["parameter", "values"], rows), *map(Text, notes)]
