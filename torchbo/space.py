"""A search space: named parameters, when each exists, and the inequalities among them."""

import graphlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from torchbo.errors import ConfigError, require_known
from torchbo.expressions import Condition, Rule, parse_condition, parse_rule
from torchbo.limits import require_within
from torchbo.parameters import Choice, Parameter, identity, is_number, require_mapping
from torchbo.pool import Pool

Params = dict[str, Any]


class Space:
    """Of the constraints, it keeps those over parameters alone, as `rules`."""

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        conditions: Mapping[str, str] | None = None,
        constraints: Iterable[str] = (),
        pool: Pool | None = None,
    ) -> None:
        if not isinstance(parameters, Mapping) or not parameters:
            raise ConfigError(f"The space must name parameters, like {{'x': Float(0, 1)}}, not {parameters!r}.")
        for name, parameter in parameters.items():
            if not isinstance(name, str) or not name:
                raise ConfigError(f"A parameter's name must be text, not {name!r}.")
            if not isinstance(parameter, Parameter):
                raise ConfigError(f"{name!r} must be a Float, Int, Ordinal or Choice, not {parameter!r}.")
        require_within("parameters", len(parameters))
        require_within(
            "unordered choices in all", sum(int(p.axis.high) + 1 for p in parameters.values() if not p.axis.ordered)
        )
        self.parameters: dict[str, Parameter] = dict(parameters)
        self.pool = pool  # if there is one, only its rows may be proposed
        self.conditions = self._parents_first(require_mapping("conditions", conditions, "{'b': 'a == 1'}"))
        self.rules: list[Rule] = [rule for text in constraints if (rule := parse_rule(text, parameters))]

    def _parents_first(self, texts: Mapping[str, str]) -> dict[str, Condition]:
        for name in texts:
            require_known("parameter in conditions:", name, self.parameters)
        conditions = {name: parse_condition(str(text), self.parameters) for name, text in texts.items()}
        sorter = graphlib.TopologicalSorter({name: sorted(test.parents) for name, test in conditions.items()})
        try:
            return {name: conditions[name] for name in sorter.static_order() if name in conditions}
        except graphlib.CycleError as error:
            raise ConfigError(f"The conditions form a circle: {' -> '.join(error.args[1])}. Remove one.") from None

    def __len__(self) -> int:
        return len(self.parameters)

    def describe(self) -> dict[str, str]:
        """Each parameter's values, and when it exists."""
        return {
            name: str(parameter) + (f", if {self.conditions[name].text}" if name in self.conditions else "")
            for name, parameter in self.parameters.items()
        }

    @property
    def grid_size(self) -> float:
        """Combinations of values, before conditions and rules thin them; infinite with a real parameter."""
        axes = [parameter.axis for parameter in self.parameters.values()]
        return math.prod(math.inf if axis.real else float(axis.high - axis.low + 1) for axis in axes)

    def activity(self, numbers: Mapping[str, Any]) -> dict[str, Any]:
        """Whether each conditional parameter exists, given axis numbers or whole columns of them."""
        active: dict[str, Any] = {}
        for name, condition in self.conditions.items():
            active[name] = condition.holds(numbers.__getitem__, lambda parent: active.get(parent, True))
        return active

    def numbers(self, params: Mapping[str, Any]) -> list[float]:
        """A configuration's place on each axis. Raises if it lies outside the space."""
        if not params.keys() <= self.parameters.keys():
            for name in params:
                require_known("parameter", name, self.parameters)
        found = {name: self.parameters[name].number(value) for name, value in params.items()}
        numbers = {
            name: parameter.axis.low if (number := found.get(name)) is None else number
            for name, parameter in self.parameters.items()
        }
        active = self.activity(numbers)
        for name, parameter in self.parameters.items():
            if found.get(name) is None and active.get(name, True):
                fault = f"cannot be {params[name]!r}" if name in params else "is missing"
                raise ConfigError(f"The parameter {name!r} {fault}. It must be: {parameter}.")
        return list(numbers.values())

    def params(self, numbers: Sequence[float]) -> Params:
        """The configuration at these axis numbers, without the parameters that do not exist there."""
        named = dict(zip(self.parameters, numbers, strict=True))
        active = self.activity(named)
        return {name: self.parameters[name].value(number) for name, number in named.items() if active.get(name, True)}

    def broken_rule(self, params: Params) -> str | None:
        """The text of a rule that the configuration breaks, if there is one."""
        for rule in self.rules:
            with np.errstate(all="ignore"):
                if all(is_number(params.get(name)) for name in rule.names) and not rule.holds(
                    lambda name: np.float64(params[name])
                ):
                    return rule.text
        return None

    def objection(self, params: Params) -> str | None:
        """Why a configuration within the ranges could still never be proposed, if so."""
        if self.pool and not (self.pool.numbers == self.numbers(params)).all(1).any():
            return "is not a row of the pool"
        return f"breaks the constraint {rule!r}" if (rule := self.broken_rule(params)) else None

    def own_values(self, stored: Params) -> Params:
        """Stored values as the choices that they were, where JSON cannot tell them apart: tuples, integer keys."""
        params = dict(stored)
        for name, value in stored.items():
            parameter = self.parameters.get(name)
            if isinstance(value, list | dict) and isinstance(parameter, Choice):
                params[name] = next((own for own in parameter.values if identity(own) == identity(value)), value)
        return params
