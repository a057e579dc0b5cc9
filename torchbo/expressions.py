"""Conditions and inequalities over parameters: parsed, never evaluated as code, and applied to whole columns."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import yaml

from torchbo.errors import ConfigError, did_you_mean, require_known
from torchbo.parameters import Choice, Int, Parameter, is_number

Columns = Callable[[str], Any]  # a parameter's name -> a number, an array or a tensor

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_CLAUSE = re.compile(r"\s*(.+?)\s*(==|!=|<=|>=|<|>|\snot\s+in\b|\sin\b)\s*(.+?)\s*", re.DOTALL)
_OUTSIDE_QUOTES = r"""(?=(?:[^'"]|'[^']*'|"[^"]*")*$)"""


@dataclass(frozen=True)
class Clause:
    """A test of one parent parameter, on its axis numbers."""

    parent: str
    holds: Callable[[Any], Any]


@dataclass(frozen=True)
class Condition:
    """When a parameter exists: if all the clauses of any alternative hold."""

    text: str
    alternatives: tuple[tuple[Clause, ...], ...]

    @property
    def parents(self) -> set[str]:
        return {clause.parent for clauses in self.alternatives for clause in clauses}

    def holds(self, numbers: Columns, active: Columns) -> Any:
        def all_hold(clauses: tuple[Clause, ...]) -> Any:
            return reduce(operator.and_, (active(c.parent) & c.holds(numbers(c.parent)) for c in clauses))

        return reduce(operator.or_, map(all_hold, self.alternatives))


def parse_condition(text: str, parameters: Mapping[str, Parameter]) -> Condition:
    def split(part: str, word: str) -> list[str]:
        return re.split(rf"\s{word}\s{_OUTSIDE_QUOTES}", part)

    alternatives = (tuple(_parse_clause(c, parameters) for c in split(part, "and")) for part in split(text, "or"))
    return Condition(text, tuple(alternatives))


def _parse_clause(text: str, parameters: Mapping[str, Parameter]) -> Clause:
    if not (match := _CLAUSE.fullmatch(text)):
        raise ConfigError(f"Cannot read the condition {text!r}. Write it like 'optimizer == sgd' or 'layers >= 2'.")
    name, sign, operand = match[1], " ".join(match[2].split()), match[3]
    require_known(f"parameter in the condition {text!r}:", name, parameters)
    parent = parameters[name]
    if sign in COMPARISONS:
        return Clause(name, _ordering(text, parent, COMPARISONS[sign], _literal(operand)))
    listed = _literal(f"[{operand[1:-1] if operand[0] in '([{' else operand}]") if "in" in sign else [_literal(operand)]
    wanted = [_number_of(parent, value, text) for value in listed]
    negated = sign in ("!=", "not in")
    return Clause(name, lambda numbers: _among(numbers, wanted) ^ negated)


def _among(numbers: Any, wanted: list[float]) -> Any:
    return reduce(operator.or_, (numbers == number for number in wanted), numbers != numbers)


def _literal(text: str) -> Any:
    # OmegaConf reads 1e-3 as a number, as users expect; PyYAML alone reads it as text.
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        return OmegaConf.to_container(OmegaConf.create(f"- {text}"))[0]  # type: ignore[index]
    except (yaml.YAMLError, OmegaConfBaseException):
        raise ConfigError(f"Cannot read the value {text!r} in a condition. Put quotes around text.") from None


def _number_of(parent: Parameter, value: Any, text: str) -> float:
    number = parent.number(value)
    if number is None:
        number = parent.number(None if value == "None" else str(value))
    if number is None:
        hint = did_you_mean(value, parent.values) if isinstance(parent, Choice) else f"It is a {parent}."
        raise ConfigError(f"The condition {text!r} names {value!r}, which that parameter never takes. {hint}")
    return number


def _ordering(text: str, parent: Parameter, compare: Callable[[Any, Any], Any], bound: Any) -> Callable[[Any], Any]:
    if isinstance(parent, Choice) and not all(map(is_number, parent.values)):
        if not parent.axis.ordered:
            raise ConfigError(f"The condition {text!r} orders values that have no order. Use ==, != or in.")
        rank = _number_of(parent, bound, text)
        return lambda numbers: compare(numbers, rank)
    if not is_number(bound):
        raise ConfigError(f"The condition {text!r} must compare with a number, not {bound!r}.")
    if isinstance(parent, Choice):
        levels = [float(level) for level, value in enumerate(parent.values) if compare(value, bound)]
        return lambda numbers: _among(numbers, levels)
    limit = (bound - parent.origin) / parent.step if isinstance(parent, Int) else bound
    return lambda numbers: compare(numbers, limit)


@dataclass(frozen=True)
class Rule:
    """An inequality over parameters alone. It binds only where they all exist."""

    text: str
    names: frozenset[str]
    holds: Callable[[Columns], Any]  # takes the parameters' own values


def parse_rule(text: str, parameters: Mapping[str, Parameter]) -> Rule | None:
    """The rule that the text states, or None if it is not an inequality over parameters alone."""
    aliases: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        aliases[key := f"_parameter{len(aliases)}"] = match[0]
        return key

    # Names may hold dots, slashes and the like, so they are swapped for identifiers, the longest first.
    names = "|".join(map(re.escape, sorted(parameters, key=len, reverse=True)))
    parts = re.split("(<=|>=|<|>)", re.sub(rf"(?<![\w.])(?:{names})(?![\w.])", alias, text))
    if len(parts) < 3 or not aliases:
        return None
    try:
        sides = [_compile(ast.parse(side.strip(), mode="eval").body, aliases) for side in parts[::2]]
    except SyntaxError:
        return None
    for name in aliases.values():
        if isinstance(parameter := parameters[name], Choice) and not all(map(is_number, parameter.values)):
            raise ConfigError(f"The constraint {text!r} does arithmetic on {name!r}, whose values are not all numbers.")

    def holds(values: Columns) -> Any:
        results = [side(values) for side in sides]
        tests = (COMPARISONS[sign](*results[i : i + 2]) for i, sign in enumerate(parts[1::2]))
        return reduce(operator.and_, tests)

    return Rule(text, frozenset(aliases.values()), holds)


def _compile(node: ast.expr, aliases: Mapping[str, str]) -> Callable[[Columns], Any]:
    match node:
        case ast.Constant(value=int() | float() as number):
            return lambda values: float(number)
        case ast.Name(id=key) if key in aliases:
            return lambda values: values(aliases[key])
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _ARITHMETIC:
            inner = _compile(operand, aliases)
            return lambda values: _ARITHMETIC[type(sign)](inner(values))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            first, second = _compile(left, aliases), _compile(right, aliases)
            return lambda values: _ARITHMETIC[type(op)](first(values), second(values))
    raise SyntaxError("not arithmetic over parameters")
