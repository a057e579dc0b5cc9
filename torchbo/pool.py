"""A space that is a list of designs rather than a product of ranges."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from torchbo.errors import ConfigError
from torchbo.limits import require_within
from torchbo.parameters import Choice, Float, Int, Ordinal, Parameter

if TYPE_CHECKING:
    import pandas

MOST_RANKED = 32  # a numeric column with no more distinct values is modelled by rank


@dataclass(frozen=True)
class Pool:
    parameters: dict[str, Parameter]
    numbers: np.ndarray  # rows x parameters, as axis numbers
    cache: dict[Any, Any] = field(default_factory=dict, repr=False)  # the rows' points and keys, by device

    def to_dataframe(self) -> "pandas.DataFrame":
        import pandas

        columns = {}
        for (name, parameter), numbers in zip(self.parameters.items(), self.numbers.T, strict=True):
            if isinstance(parameter, Choice):
                columns[name] = pandas.Series(list(parameter.values)).to_numpy()[numbers.astype(int)]
            else:
                columns[name] = numbers.astype(int) + parameter.origin if isinstance(parameter, Int) else numbers
        return pandas.DataFrame(columns)


def read_pool(frame: "pandas.DataFrame") -> Pool:
    """One parameter per column. Numbers are ordered, on a log scale where they are so spread; the rest are choices."""
    import pandas

    if not isinstance(frame, pandas.DataFrame) or frame.empty:
        raise ConfigError(f"pool must be a data frame with one row per design, not {frame!r:.100}.")
    require_within("rows in a pool", len(frame))
    if frame.columns.has_duplicates:
        raise ConfigError(
            f"The pool has two columns named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one."
        )
    parameters: dict[str, Parameter] = {}
    numbers = np.empty(frame.shape)
    for index, (name, column) in enumerate(frame.items()):
        numeric = pandas.api.types.is_numeric_dtype(column) and not pandas.api.types.is_bool_dtype(column)
        gaps = ~np.isfinite(column.to_numpy(float, na_value=np.nan)) if numeric else column.isna().to_numpy()
        if gaps.any():
            raise ConfigError(
                f"The pool has no usable {name!r} in row {frame.index[gaps][0]}. Fill it, or drop the row."
            )
        codes, values = pandas.factorize(column, sort=numeric)
        if numeric and len(values) > MOST_RANKED:
            low, middle, high = values[0].item(), column.median(), values[-1].item()
            log = bool(low > 0 and high > 30 * low and middle - low < (high - low) / 5)
            parameter = (Int if isinstance(low, int) else Float)(low, high, log)
            parameters[str(name)], numbers[:, index] = parameter, column - getattr(parameter, "origin", 0)
        else:
            parameters[str(name)], numbers[:, index] = (Ordinal if numeric else Choice)(values.tolist()), codes
    return Pool(parameters, numbers)
