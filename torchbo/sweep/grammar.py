"""Hydra's override grammar: sweeps as parameters, and values as overrides that read back unchanged."""

import math
import re
from decimal import Decimal
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, Override, Quote, QuotedString, RangeSweep

from torchbo.errors import ConfigError, require_known
from torchbo.parameters import Choice, Float, Int, Ordinal, Parameter, is_number, listed

TAGS = ("log", "unordered")
LONGEST_LIST = 10_000  # values in a range that has to be written out
_WORD = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)
_KEYWORDS = {"null", "true", "false", "inf", "nan"}


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def parse(line: str) -> Override:
    return _parser().parse_overrides([line])[0]


def override_key(line: str) -> str:
    """The key that an override sets, with its package but without `+` or `~`."""
    return line.partition("=")[0].strip().lstrip("+~")


def literal(value: Any) -> str:
    """The text that Hydra reads as this one value, of this type."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_key(key)}:{literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str) and (not _WORD.fullmatch(value) or value.lower() in _KEYWORDS):
        return QuotedString(value, Quote.double).with_quotes()
    return str(value)


def path_literal(text: object) -> str:
    """As `literal`, for text that the user did not write as an override, so that `${` in it means nothing."""
    return literal(re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text)))


def text_literal(value: Any) -> str:
    """As `literal`, except that text is never an interpolation."""
    return path_literal(value) if isinstance(value, str) else literal(value)


def _key(key: Any) -> str:
    # The grammar allows no quotes around a key.
    return re.sub(r"[\\()\[\]{}:=, \t]", r"\\\g<0>", key) if isinstance(key, str) else literal(key)


def parameter(override: Override, options: list[str]) -> Parameter:
    """The parameter that a sweep override describes. `options` are those of its config group, for `glob`."""
    sweep: Any = override.value()
    tags: set[str] = getattr(sweep, "tags", set())
    try:
        for tag in sorted(tags):
            require_known("tag", tag, TAGS)
        if isinstance(sweep, IntervalSweep):
            return _interval(sweep.start, sweep.end, tags)
        if isinstance(sweep, RangeSweep):
            return _range(sweep, tags)
        if isinstance(sweep, ChoiceSweep):
            return _choice([Override._convert_value(value) for value in sweep.list], tags)
        if not (names := sweep.filter(options)):
            raise ConfigError(f"The pattern matches no option of a config group. There are: {', '.join(options)}.")
        return Choice(names)
    except ConfigError as error:
        raise ConfigError(f"In {override.input_line}: {error}") from None


def _interval(low: Any, high: Any, tags: set[str]) -> Parameter:
    if "unordered" in tags:
        raise ConfigError("An interval is always ordered. Drop the tag, or list the values.")
    return (Int if isinstance(low, int) else Float)(low, high, log="log" in tags)


def _range(sweep: RangeSweep, tags: set[str]) -> Parameter:
    numbers: list[Any] = [sweep.start, sweep.stop, sweep.step]
    if sweep.step == 0 or not all(map(math.isfinite, numbers)):
        raise ConfigError("A range needs finite ends and a step other than zero.")
    # In decimals, range(0, 0.9, 0.3) ends at 0.6 as it was meant to, and not at 0.8999999999999999.
    start, stop, step = (Decimal(str(number)) for number in numbers)
    count = math.ceil((stop - start) / step)
    if count <= 0:
        raise ConfigError("The range is empty. Give the lower end first; range() excludes its end.")
    kind = int if all(isinstance(number, int) for number in numbers) else float
    if kind is int and "unordered" not in tags:
        low, high = sorted([int(start), int(start + (count - 1) * step)])
        return Int(low, high, log="log" in tags, step=abs(int(step)))
    if count > LONGEST_LIST:
        raise ConfigError(f"The range has {count} values. Use interval({sweep.start}, {sweep.stop}) instead.")
    if "log" in tags:
        raise ConfigError(f"Even steps have no log scale. Use tag(log, interval({sweep.start}, {sweep.stop})).")
    return (Choice if "unordered" in tags else Ordinal)([kind(start + index * step) for index in range(count)])


def _choice(values: list[Any], tags: set[str]) -> Parameter:
    if "log" in tags and not (all(map(is_number, values)) and min(values) > 0):
        raise ConfigError("Only numbers above zero have a log scale. Drop the tag.")
    return Choice(values) if "unordered" in tags else listed(values)
