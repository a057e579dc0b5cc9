"""Configurations as points in the unit cube, one column per parameter, in NumPy arrays or torch tensors alike.

Every value of a discrete parameter owns a cell of its column. A point is *snapped* when it sits at the centre of
its cells, with 0.5 for parameters that do not exist there. Shapes: n points, d parameters.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from torchbo.parameters import Choice, Int
from torchbo.space import Params, Space

Array = Any  # a NumPy array or a torch tensor
_LARGEST_GRID = 2**24  # entries (points times parameters) that are worth enumerating to prove a space used up
_FEW_PAIRS = 2**17  # of keys, which are quicker to compare than to sort
_DRAW_ROUNDS = 10  # each twice the size of the last


class Coding:
    """`xp` is the array library, and `array(values, dtype=)` puts values where that library computes."""

    def __init__(self, space: Space, xp: ModuleType = np, array: Callable[..., Array] = np.asarray) -> None:
        self.space, self.xp = space, xp
        self.array, self.indices = partial(array, dtype=xp.float64), partial(array, dtype=xp.int64)
        self.axes = [parameter.axis for parameter in space.parameters.values()]
        low, high, log, real, ordered = np.array(self.axes, dtype=float).T
        edges = np.stack([low, high]) + np.outer([-0.5, 0.5], 1 - real)
        start, end = np.log(edges, out=edges, where=log > 0)
        self.low, self.high, self._start, self._span = map(self.array, (low, high, start, end - start))
        self._log, self.real, self.ordered = (array(flags > 0, dtype=xp.bool) for flags in (log, real, ordered))
        self._any_log, self.any_real = bool(log.any()), bool(real.any())
        self._salt = self.indices(np.random.default_rng(0).integers(2**62, size=len(space)) * 2 + 1)

    def numbers(self, points: Array) -> Array:
        """The axis numbers of the cells that points lie in."""
        xp, raw = self.xp, self._start + points * self._span
        if self._any_log:
            raw = xp.where(self._log, xp.exp(raw * self._log), raw)
        numbers = xp.clip(xp.where(self.real, raw, xp.round(raw)), self.low, self.high)
        # Rounding in exp would otherwise report a bound of 0.1 as 0.09999999999999998.
        return xp.where(points <= 0, self.low, xp.where(points >= 1, self.high, numbers)) if self._any_log else numbers

    def points(self, numbers: Array) -> Array:
        """The snapped points at these axis numbers, which may be on the host."""
        xp, raw = self.xp, (numbers := self.array(numbers))
        if self._any_log:
            raw = xp.where(self._log, xp.log(xp.where(self._log, raw, 1.0)), raw)
        points = (raw - self._start) / self._span
        return xp.where(self.active(numbers), points, 0.5) if self.space.conditions else points

    def snap(self, points: Array) -> Array:
        return self.points(self.numbers(points))

    def decode(self, points: Array) -> list[Params]:
        if not self.space.pool:
            return [self.space.params(row) for row in self.numbers(points).tolist()]
        # A pool's own numbers, so that reals come back to the last digit.
        keys, listed = self.keys(points), self.pool[1]
        rows = np.flatnonzero(self.on_host(self.among(listed, keys)))
        row_of = dict(zip(listed[self.indices(rows)].tolist()[::-1], rows[::-1], strict=True))
        return [self.space.params(self.space.pool.numbers[row_of[key]].tolist()) for key in keys.tolist()]

    def on_host(self, values: Array) -> np.ndarray:
        return values if self.xp is np else values.cpu().numpy()

    def where(self, chosen: np.ndarray) -> Array:
        """The rows that a mask on the host picks."""
        return self.indices(np.flatnonzero(chosen))

    @property
    def pool(self) -> tuple[Array, Array]:
        """The points and keys of the pool's rows."""
        assert self.space.pool
        cache, where = self.space.pool.cache, (self.xp.__name__, str(getattr(self.low, "device", "")))
        if where not in cache:
            points = self.points(self.space.pool.numbers)
            cache[where] = points, self.keys(points)
        return cache[where]

    def encode(self, configurations: Sequence[Params]) -> Array:
        rows = np.array([self.space.numbers(params) for params in configurations], dtype=float)
        return self.points(rows.reshape(-1, len(self.space)))

    def _columns(self, numbers: Array) -> dict[str, Array]:
        return {name: numbers[..., column] for column, name in enumerate(self.space.parameters)}

    def active(self, numbers: Array) -> Array:
        """Which parameters exist at each point."""
        mask = self.xp.ones_like(numbers, dtype=self.xp.bool)
        activity = self.space.activity(self._columns(numbers))
        for column, name in enumerate(self.space.parameters):
            if name in activity:
                mask[..., column] = activity[name]
        return mask

    def legal(self, points: Array) -> Array:
        """Which points satisfy the space's rules."""
        legal = self.xp.ones_like(points[..., 0], dtype=self.xp.bool)
        if not self.space.rules:
            return legal
        columns = self._columns(self.numbers(points))
        activity = self.space.activity(columns)

        def values(name: str) -> Array:
            parameter = self.space.parameters[name]
            if isinstance(parameter, Choice):
                return self.array(parameter.values)[self.indices(columns[name])]
            return parameter.origin + columns[name] * parameter.step if isinstance(parameter, Int) else columns[name]

        for rule in self.space.rules:
            with np.errstate(all="ignore"):
                holds = rule.holds(values)
            for name in rule.names & activity.keys():
                holds = holds | ~activity[name]
            legal = legal & holds
        return legal

    def keys(self, points: Array) -> Array:
        """A 64-bit hash of each snapped point. Reals within a billionth of their range count as the same."""
        return (self.indices(self.xp.round(points * 2.0**30)) * self._salt).sum(-1)

    def among(self, keys: Array, others: Array) -> Array:
        """As `isin`, which waits for a GPU and sorts both sides."""
        if len(keys) <= 32 or len(keys) * len(others) <= _FEW_PAIRS:
            return (keys[:, None] == others).any(1)
        others = others[others.argsort()]
        return others[self.xp.searchsorted(others[:-1], keys)] == keys

    def allowed(self, points: Array, taken: Array) -> Array:
        """Which snapped points are legal, and not among the `taken` keys."""
        return self.legal(points) & ~self.among(self.keys(points), taken)

    def fresh(self, points: Array, taken: Array) -> Array:
        """The allowed points, each once, in their order."""
        rows = np.flatnonzero(self.on_host(self.allowed(points, taken)))
        first = np.unique(self.on_host(self.keys(points))[rows], return_index=True)[1]
        return points[self.indices(rows[np.sort(first)])]

    def grid(self) -> Array:
        """Every combination of values of a finite space, or every row of a pool."""
        if self.space.pool:
            return self.pool[0]
        sizes = [int(axis.high - axis.low) + 1 for axis in self.axes]
        levels = np.empty((int(self.space.grid_size), len(sizes)))
        rest = np.arange(len(levels))
        for column, size in enumerate(sizes):
            rest, levels[:, column] = np.divmod(rest, size)
        return self.points(self.low + self.array(levels))

    def sample(self, count: int, taken: Array, rng: np.random.Generator) -> Array:
        """Distinct allowed points, at random. Fewer than `count` only when no more can be found."""
        d, found = len(self.space), self.array(np.empty((0, len(self.space))))
        size_of_grid = len(self.space.pool.numbers) if self.space.pool else self.space.grid_size
        listable = self.space.pool or size_of_grid * d <= _LARGEST_GRID
        for doubling in range(_DRAW_ROUNDS):
            size = min(max(count, 512) << doubling, max(count, _LARGEST_GRID // 8 // d))
            whole = listable and (size >= size_of_grid or doubling == _DRAW_ROUNDS - 1)
            drawn = self._draw(size if doubling else count, rng)
            found = self.fresh(self.xp.concatenate([found, drawn]), taken)
            if len(found) < count and whole:
                grid = self.grid()
                order = self.indices(rng.permutation(len(grid)))
                return self.fresh(self.xp.concatenate([found, grid[order]]), taken)[:count]
            if len(found) >= count:
                break
        return found[:count]

    def _draw(self, count: int, rng: np.random.Generator) -> Array:
        if self.space.pool:
            return self.pool[0][self.indices(rng.integers(len(self.pool[0]), size=count))]
        return self.snap(self.array(rng.random((count, len(self.space)))))

    def nearby(self, parents: Array, count: int, rng: np.random.Generator, extra: float) -> Array:
        """About `count` points near the parents: moves from them, or (in torch) the nearest rows of a pool."""
        if not self.space.pool:
            return self.move(parents[self.indices(rng.permutation(count) % len(parents))], rng, extra)
        rows, parents = self.pool[0], parents[self.indices(rng.permutation(len(parents))[:16])]
        each, lengths = min(len(rows), -(-count // len(parents))), self.xp.einsum("nd,nd->n", rows, rows)
        # One parent at a time, since a pool may have millions of rows.
        nearest = [lengths.addmv(rows, parent, alpha=-2).topk(each, largest=False).indices for parent in parents]
        return rows[self.xp.concatenate(nearest)]

    def move(self, points: Array, rng: np.random.Generator, extra: float = 0.5) -> Array:
        """A neighbour of each point: one parameter changes, and on average `extra` others.

        An ordered parameter takes a step of random size, of at least one level; a category becomes another.
        """
        xp, (n, d) = self.xp, points.shape
        before = self.numbers(points)
        luck, steps = self.array(rng.random((2, n, d))), rng.standard_normal((n, d))
        steps = self.array(steps * 0.5 * 0.04 ** rng.random((n, 1)))
        priority = luck[0] * self.active(before) if self.space.conditions else luck[0]
        changed = (priority == xp.amax(priority, -1)[:, None]) | (priority > 1 - extra / d)
        stepped = self.numbers(points + steps)
        nudge = xp.where(before == self.low, 1.0, xp.where(before == self.high, -1.0, xp.sign(steps)))
        stepped = xp.where((stepped == before) & ~self.real, xp.clip(before + nudge, self.low, self.high), stepped)
        other = (before + 1 + xp.floor(luck[1] * self.high)) % (self.high - self.low + 1)
        return self.points(xp.where(changed, xp.where(self.ordered, stepped, other), before))
