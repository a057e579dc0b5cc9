"""What a study wants of its metrics: objectives, limits, and which metrics are measured together."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torchbo.errors import ConfigError, MissingMetricError, did_you_mean, require_known
from torchbo.limits import require_within
from torchbo.parameters import is_number, require_mapping, require_number
from torchbo.trial import Metrics, as_metrics, unnamed_metrics

SIGNS = {"minimize": 1.0, "maximize": -1.0}
METRIC_PREFIX = "metrics."  # tells a metric from a parameter of the same name


@dataclass(frozen=True)
class Constraint:
    """Met when sign * (metric - bound) <= 0."""

    metric: str
    sign: float
    bound: float

    def __str__(self) -> str:
        return f"{self.metric} {'<=' if self.sign > 0 else '>='} {self.bound:g}"

    def excess(self, value: Any) -> Any:
        return self.sign * (value - self.bound)


def _float(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def parse_constraint(text: str, parameters: Collection[str]) -> list[Constraint]:
    """Reads "name <= number", its mirror image, or "number <= name <= number"."""
    parts = [part.strip() for part in re.split("(<=|>=)", text)]
    constraints = []
    for left, sign, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        mirrored = _float(left) is not None
        name, bound = (right, _float(left)) if mirrored else (left, _float(right))
        if bound is None or not name or _float(name) is not None or re.search(r"[*+<>=]|\s[-/%]\s", name):
            break
        constraints.append(Constraint(name.removeprefix(METRIC_PREFIX), (-1.0) ** ((sign == ">=") ^ mirrored), bound))
    else:
        if constraints:
            return constraints
    words = re.findall(r"(?<![\w.])[^\W\d][\w.]*", text)
    strangers = [word for word in words if word not in parameters]
    hint = ""
    if strangers and len(words) > 1:
        hint = f" {strangers[0]!r} is not a parameter. {did_you_mean(strangers[0], parameters)}"
    raise ConfigError(
        f"Cannot read the constraint {text!r}. Write 'metric <= number', 'metric >= number', "
        f"or arithmetic over parameters alone.{hint}"
    )


def _directions(objectives: Mapping[str, str] | None, direction: str | Sequence[str] | None) -> dict[str, str]:
    named = require_mapping("objectives", objectives, "{'loss': 'minimize'}")
    words = list(direction) if isinstance(direction, list | tuple) else [direction] if direction else []
    if named and words and words != list(named.values()):
        raise ConfigError(f"direction={direction!r} disagrees with objectives={named!r}. Remove direction.")
    if not named:
        named = dict(zip(unnamed_metrics(len(words) or 1), words or ["minimize"], strict=True))
    for name, word in named.items():
        require_known(f"direction for {name!r}:", word, SIGNS)
    return {str(name).removeprefix(METRIC_PREFIX): word for name, word in named.items()}


class Goals:
    def __init__(
        self,
        objectives: Mapping[str, str] | None = None,
        direction: str | Sequence[str] | None = None,
        constraints: Iterable[Constraint] = (),
        thresholds: Mapping[str, float] | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
        costs: Mapping[str, float] | None = None,
    ) -> None:
        self.objectives = _directions(objectives, direction)
        self.signs = [SIGNS[word] for word in self.objectives.values()]  # times a value: its loss
        self.constraints = list(constraints)
        self.metrics = list(dict.fromkeys([*self.objectives, *(limit.metric for limit in self.constraints)]))
        self.thresholds: dict[str, float] = require_mapping("thresholds", thresholds, "{'error': 0.1}")
        self.groups: dict[str, list[str]] = {
            str(group): list(names) if isinstance(names, list | tuple) else [names]
            for group, names in require_mapping("groups", groups, "{'train': ['error'], 'synthesis': ['area']}").items()
        }
        self.costs: dict[str, float] = require_mapping("costs", costs, "{'train': 60, 'synthesis': 1}")
        self._check_limits()
        self._check_groups()

    def __str__(self) -> str:
        return ", ".join(f"{word} {name}" for name, word in self.objectives.items())

    def _check_limits(self) -> None:
        require_within("objectives", len(self.objectives))
        require_within("constrained metrics", len({limit.metric for limit in self.constraints}))
        for name, value in self.thresholds.items():
            require_known("objective in thresholds:", name, self.objectives)
            if not is_number(value) or not math.isfinite(value):
                raise ConfigError(f"The threshold of {name!r} must be a finite number, not {value!r}.")
        if self.thresholds and len(self.objectives) == 1:
            raise ConfigError("thresholds bound a front, so they need several objectives. Use a constraint instead.")
        for upper in self.constraints:
            for lower in self.constraints:
                if upper.metric == lower.metric and upper.sign > lower.sign and upper.bound < lower.bound:
                    raise ConfigError(f"Nothing can meet both '{upper}' and '{lower}'. Loosen one.")

    def _check_groups(self) -> None:
        grouped = [name for names in self.groups.values() for name in names]
        for name in grouped:
            require_known("objective or constrained metric in groups:", name, self.metrics)
        for name in self.metrics if self.groups else ():
            if grouped.count(name) != 1:
                raise ConfigError(f"{name!r} is in {grouped.count(name)} groups. Put each metric in exactly one.")
        for group, names in self.groups.items():
            if not names:
                raise ConfigError(f"The group {group!r} is empty. List its metrics, or remove it.")
        for group, cost in self.costs.items():
            require_known("group in costs:", group, self.groups)
            require_number(f"The cost of {group!r}", cost, 0)
        if self.costs and (missing := self.groups.keys() - self.costs.keys()):
            raise ConfigError(f"costs lacks {sorted(missing)}. Give every group's cost, or none to have them learned.")

    def wanted(self, group: str | None) -> list[str]:
        """The metrics that a trial of this group should report."""
        return self.metrics if group is None else self.groups.get(group, [])

    def among(self, metrics: Metrics) -> Metrics:
        """Those that the goals speak of, in their order."""
        return {name: metrics[name] for name in self.metrics if name in metrics}

    def read(self, result: Any, group: str | None = None) -> Metrics:
        """A result's metrics. Unnamed numbers are the wanted metrics in order, or the objectives alone."""
        metrics = as_metrics(result)
        for names in (self.wanted(group), [name for name in self.wanted(group) if name in self.objectives]):
            unnamed = unnamed_metrics(len(names))
            if not hasattr(result, "items") and list(metrics) == unnamed:
                return dict(zip(names, metrics.values(), strict=True))
        return metrics

    def read_errors(self, errors: Any, metrics: Metrics, group: str | None = None) -> Metrics:
        found = self.read(errors, group)
        for name, error in found.items():
            require_known("metric in errors:", name, metrics)
            if not 0 <= error < math.inf:
                raise ConfigError(f"The standard error of {name!r} must be zero or more, not {error}.")
        return found

    def missing_metric(self, name: str, metrics: Metrics, who: str) -> MissingMetricError:
        role = "objective" if name in self.objectives else "constrained metric"
        hint = did_you_mean(name, metrics.keys() - set(self.metrics))
        remedy = hint if hint.startswith("Did") else f"Report {name!r}, or name one of these instead."
        return MissingMetricError(f"{who} lacks the {role} {name!r}. It reported: {', '.join(metrics)}. {remedy}")

    def fault(self, metrics: Metrics) -> str | None:
        """Why these metrics make a failed trial, if they do."""
        for name in self.metrics:
            if name in metrics and not math.isfinite(metrics[name]):
                return f"{name} is {metrics[name]}"
        return None if metrics.keys() & set(self.metrics) else f"the result has no {' or '.join(self.metrics)}"

    def feasible(self, metrics: Metrics) -> bool:
        """Whether every constraint was measured and met."""
        return all(c.metric in metrics and c.excess(metrics[c.metric]) <= 0 for c in self.constraints)

    def violated(self, metrics: Metrics) -> bool:
        """Whether a constraint was measured and broken."""
        return any(c.metric in metrics and c.excess(metrics[c.metric]) > 0 for c in self.constraints)

    def losses(self, metrics: Metrics) -> list[float]:
        return [sign * metrics[name] for name, sign in zip(self.objectives, self.signs, strict=True)]
