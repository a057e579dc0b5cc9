"""One run of one configuration, and what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

from torchbo.errors import ConfigError
from torchbo.parameters import identity, plain

State = Literal["running", "completed", "stopped", "failed"]
Metrics = dict[str, float]


@dataclass(frozen=True)
class Trial:
    number: int
    params: dict[str, Any]
    state: State = "running"
    metrics: Metrics = field(default_factory=dict)
    errors: Metrics = field(default_factory=dict, repr=False)  # standard errors, where they are known
    repeat: dict[str, Any] = field(default_factory=dict, repr=False)  # the part of `params` that `repeats` set
    curves: dict[str, list[list[float]]] = field(default_factory=dict, repr=False)  # metric -> [step, value] pairs
    told_to_stop: bool = field(default=False, repr=False)
    group: str | None = None  # under decoupled evaluation, the group of metrics to measure
    cause: str | None = None  # why it failed
    added: bool = False  # a result from elsewhere, which does not count towards n_trials
    started: float | None = field(default=None, repr=False)  # seconds since the epoch
    finished: float | None = field(default=None, repr=False)
    cost: float | None = field(default=None, repr=False)  # seconds, unless the user gave another measure
    notes: dict[str, Any] = field(default_factory=dict, repr=False)  # plain facts kept by strategies and runners

    @property
    def configuration(self) -> dict[str, Any]:
        """The parameters that the search chose."""
        return (
            {name: value for name, value in self.params.items() if name not in self.repeat}
            if self.repeat
            else self.params
        )

    @property
    def key(self) -> str:
        """Equal for trials of one configuration."""
        return identity(sorted(self.configuration.items()))

    def copy(self) -> "Trial":
        """A trial that its receiver may change without changing the study."""
        return replace(self, params=plain(self.params), metrics=dict(self.metrics))


@dataclass(frozen=True)
class Prediction:
    """A configuration with the metrics that the model expects of it."""

    params: dict[str, Any]
    metrics: Metrics
    probability_feasible: float
    trial: int | None  # the trial that ran this configuration, if one did


def first_failure(failed: Sequence[Trial]) -> str:
    trial = min(failed, key=lambda trial: trial.number)
    return f"The first was trial {trial.number}: {trial.cause}\n{trial.notes.get('traceback', '')}".rstrip()


def unnamed_metrics(count: int) -> list[str]:
    """What the numbers of a result are called when it does not name them."""
    return ["value"] if count == 1 else [f"value_{i}" for i in range(count)]


def as_metrics(result: Any) -> Metrics:
    """The numbers in a result: a number, a tensor, a sequence or a mapping.

    Of a mapping, entries that are not single numbers are left out. None holds no metrics.
    """
    if result is None:
        return {}
    if hasattr(result, "items"):
        numbers = {str(name): _scalar(value) for name, value in result.items()}
        return {name: number for name, number in numbers.items() if number is not None}
    if (number := _scalar(result)) is not None:
        return {"value": number}
    items = result.tolist() if hasattr(result, "tolist") else result
    if isinstance(items, Sequence) and not isinstance(items, str | bytes):
        values = [float("nan") if item is None else _scalar(item) for item in items]
        if None not in values:
            return dict(zip(unnamed_metrics(len(values)), values, strict=True))  # type: ignore[arg-type]
    raise ConfigError(f"A result must be a number, a sequence of numbers or a mapping of metrics, not {result!r:.200}.")


def _scalar(value: Any) -> float | None:
    if hasattr(value, "shape") and not isinstance(value, Mapping) and all(size == 1 for size in value.shape):
        value = value.item()
    return float(value) if isinstance(value, Real) else None
