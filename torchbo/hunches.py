"""The user's beliefs about where the optimum lies (πBO: Hvarfner et al., 2022)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchbo.coding import Array, Coding
from torchbo.errors import ConfigError, require_known
from torchbo.parameters import is_number, require_mapping
from torchbo.space import Space

WIDTH = 0.2  # of the range
FLOOR = 0.02  # of the peak, for each parameter: no value is ever ruled out


@dataclass(frozen=True)
class Hunch:
    """A bell around a value, on the parameter's own scale. For a choice, every other value is equally unlikely."""

    value: Any
    width: float = WIDTH


def parse_beliefs(given: Mapping[str, Any] | None, space: Space) -> dict[str, Hunch]:
    hunches = {}
    for name, entry in require_mapping("beliefs", given, "{'lr': 0.001}").items():
        require_known("parameter in beliefs:", name, space.parameters)
        detailed = isinstance(entry, Mapping) and "value" in entry and entry.keys() <= {"value", "width"}
        hunches[name] = hunch = Hunch(**entry) if detailed else Hunch(entry)
        if space.parameters[name].number(hunch.value) is None:
            raise ConfigError(f"The belief that {name!r} is near {entry!r} lies outside it: {space.parameters[name]}.")
        if not is_number(hunch.width) or not 0 < hunch.width <= 1:
            raise ConfigError(f"The width of the belief about {name!r} is a share of its range, not {hunch.width!r}.")
    return hunches


class HunchDensity:
    def __init__(self, hunches: Mapping[str, Hunch], coding: Coding) -> None:
        self._coding, parameters = coding, coding.space.parameters
        plain = Coding(Space(parameters))
        numbers = plain.numbers(np.full(len(parameters), 0.5))
        precision = np.zeros(len(parameters))
        for column, (name, parameter) in enumerate(parameters.items()):
            if name in hunches:
                numbers[column], precision[column] = parameter.number(hunches[name].value), 1 / hunches[name].width
        self.mode = coding.array(plain.points(numbers))  # the centre, for parameters without a belief
        self._precision = coding.array(precision)

    def log(self, points: Array) -> Array:
        """The log density at snapped points, zero at the mode."""
        xp, gap = self._coding.xp, points - self.mode
        distance = xp.where(self._coding.ordered, gap, 0.4 * (abs(gap) > 1e-9)) * self._precision
        return xp.log(FLOOR + (1 - FLOOR) * xp.exp(-0.5 * distance**2)).sum(-1)
