"""The kinds of parameter. Each maps its values to numbers on an axis and back."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

from torchbo.errors import ConfigError

LARGEST_INT = 2**50  # whole numbers pass through float64 with half a step to spare


class Axis(NamedTuple):
    """Where a parameter's numbers lie. Unless it is real, they are whole."""

    low: float
    high: float
    log: bool = False
    real: bool = False
    ordered: bool = True


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def plain(value: Any) -> Any:
    """A copy that shares no container with the value, and has Python's scalars in place of NumPy's."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value.item() if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0 else value


def identity(value: Any) -> str:
    """Equal for a value and its stored form; different for 1, True and "1"."""
    return json.dumps(value, default=lambda thing: f"<object {id(thing)}>")


def _check_range(parameter: "Float | Int") -> None:
    low, high = parameter.low, parameter.high
    if not all(is_number(bound) and math.isfinite(bound) for bound in (low, high)):
        raise ConfigError(f"The bounds of {parameter!r} must be finite numbers.")
    if low > high:
        raise ConfigError(f"The range {low} to {high} is reversed. Give the lower bound first: {high}, {low}.")
    if parameter.log and low <= 0:
        raise ConfigError(f"The log range {low} to {high} reaches zero. Start it above zero, or drop the log scale.")


@dataclass(frozen=True)
class Float:
    """A real number, bounds included."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _check_range(self)
        if self.low == self.high:
            raise ConfigError(f"The range {self.low} to {self.high} is empty. Widen it, or use a fixed value.")

    def __str__(self) -> str:
        return f"real from {self.low:g} to {self.high:g}" + ", log scale" * self.log

    @property
    def axis(self) -> Axis:
        return Axis(self.low, self.high, self.log, real=True)

    def number(self, value: Any) -> float | None:
        """The value's place on the axis, or None if this parameter cannot take it."""
        return float(value) if is_number(value) and self.low <= value <= self.high else None

    def value(self, number: float) -> float:
        return float(number)


@dataclass(frozen=True)
class Int:
    """A whole number, bounds included. With a step, the last value is the largest that does not pass `high`."""

    low: int
    high: int
    log: bool = False
    step: int = 1

    def __post_init__(self) -> None:
        _check_range(self)
        for name in ("low", "high", "step"):
            given = getattr(self, name)
            if not is_number(given) or given % 1 or abs(given) > LARGEST_INT:
                raise ConfigError(f"The {name} of an Int must be a whole number within ±2**50, not {given!r}.")
            object.__setattr__(self, name, int(given))
        if self.step < 1:
            raise ConfigError(f"The step of an Int must be at least 1, not {self.step}.")
        if self.log and self.step != 1:
            raise ConfigError("An Int cannot have both a log scale and a step. Drop one, or list the values.")

    def __str__(self) -> str:
        last = self.value(self.axis.high)
        steps = f" in steps of {self.step}" * (self.step != 1)
        return f"integer from {self.low} to {last}{steps}" + ", log scale" * self.log

    @property
    def axis(self) -> Axis:
        return Axis(self.low, self.high, log=True) if self.log else Axis(0, (self.high - self.low) // self.step)

    @property
    def origin(self) -> int:
        """The value at number 0."""
        return 0 if self.log else self.low

    def number(self, value: Any) -> float | None:
        if is_number(value) and self.low <= value <= self.high and (value - self.low) % self.step == 0:
            return (value - self.origin) // self.step
        return None

    def value(self, number: float) -> int:
        return self.origin + int(number) * self.step


@dataclass(frozen=True)
class Choice:
    """One of several values of any type, in no order."""

    values: Sequence[Any]
    _levels: dict[str, int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        kind = type(self).__name__
        # A set's order differs between runs, so a seed would not reproduce the study.
        if isinstance(self.values, str | bytes | Mapping | set | frozenset) or not isinstance(self.values, Iterable):
            raise ConfigError(f"{kind} takes a list of values, not {self.values!r}.")
        values = tuple(map(plain, self.values))
        if not values:
            raise ConfigError(f"{kind} is empty. List at least one value.")
        levels: dict[str, int] = {}
        for level, value in enumerate(values):
            if levels.setdefault(identity(value), level) != level:
                raise ConfigError(f"{kind} lists {value!r} twice. List each value once.")
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "_levels", levels)

    def __str__(self) -> str:
        shown = [repr(value) for value in self.values]
        if len(shown) > 12:
            shown[6:-2] = [f"... ({len(shown) - 8} more)"]
        return f"one of {', '.join(shown)}" + " (ordered)" * self.axis.ordered

    @property
    def axis(self) -> Axis:
        return Axis(0, len(self.values) - 1, ordered=False)

    def number(self, value: Any) -> float | None:
        value = plain(value)
        if (level := self._levels.get(identity(value))) is not None:
            return level
        # 64.0 from a data frame means 64, and the order of a mapping's keys means nothing.
        kind = is_number if is_number(value) else lambda known: isinstance(known, dict) and isinstance(value, dict)
        return next((level for level, known in enumerate(self.values) if kind(known) and known == value), None)

    def value(self, number: float) -> Any:
        return plain(self.values[int(number)])


@dataclass(frozen=True)
class Ordinal(Choice):
    """One of several values, modelled by rank. Numbers are sorted; other values keep the order given."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if all(map(is_number, self.values)):
            object.__setattr__(self, "values", sorted(self.values))
            super().__post_init__()

    @property
    def axis(self) -> Axis:
        return Axis(0, len(self.values) - 1)


Parameter = Float | Int | Choice


def listed(values: Sequence[Any]) -> Choice:
    """The parameter that a bare list means: three or more numbers are ordered."""
    return Ordinal(values) if len(values) >= 3 and all(map(is_number, values)) else Choice(values)


def require_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ConfigError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def require_number(name: str, value: Any, low: float, high: float = math.inf, *, from_low: bool = False) -> float:
    """A number between the bounds. It may equal `low` if `from_low`."""
    if not is_number(value) or not (low < value < high or (from_low and value == low)):
        limits = f"{'at least' if from_low else 'above'} {low:g}" + f" and below {high:g}" * (high < math.inf)
        raise ConfigError(f"{name} must be a number {limits}, not {value!r}.")
    return float(value)


def require_mapping(name: str, given: Any, example: str) -> dict[Any, Any]:
    """None is an empty one."""
    if given is not None and not isinstance(given, Mapping):
        raise ConfigError(f"{name} must be a mapping, like {example}, not {given!r}.")
    return dict(given or {})
