"""Optuna's tree-structured Parzen estimator, taught from the study's own trials."""

from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from torchbo.coding import Coding
from torchbo.errors import ConfigError
from torchbo.history import History
from torchbo.objectives import Goals
from torchbo.space import Space
from torchbo.strategies.base import Options, Proposal
from torchbo.strategies.checks import refuse_groups, refuse_pool
from torchbo.strategies.journal import Journal, Outcome
from torchbo.strategies.sampling import Sobol

STARTUP = 10
OLDEST_OPTUNA = 5  # the first whose trials carry their constraints


class Mirror:
    """An Optuna study in memory, over the axis numbers of the space."""

    def __init__(self, space: Space, goals: Goals) -> None:
        import optuna

        self._space, self._coding, self._optuna = space, Coding(space), optuna
        kinds = optuna.distributions
        self._distributions: dict[str, Any] = {
            name: kinds.FloatDistribution(axis.low, axis.high, axis.log)
            if axis.real
            else kinds.IntDistribution(int(axis.low), int(axis.high), axis.log)
            if axis.ordered
            else kinds.CategoricalDistribution(range(int(axis.high) + 1))
            for name, axis in zip(space.parameters, self._coding.axes, strict=True)
        }
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would announce a study that the user never made
        try:
            self._study = optuna.create_study(directions=["minimize"] * len(goals.objectives))
        finally:
            optuna.logging.set_verbosity(verbosity)
        self._awaited: list[int] = []
        self.results = 0

    def learn(self, outcome: Outcome) -> None:
        """Optuna ignores failed trials. As infeasible ones with infinite losses, they steer it away."""
        excess = outcome.excess.tolist() if outcome.usable else [np.inf]
        self._add(outcome.point, values=outcome.losses.tolist(), constraints={str(i): e for i, e in enumerate(excess)})
        self.results += outcome.usable

    def begin(self, running: list[np.ndarray], seed: int) -> None:
        """Optuna keeps away from its running trials, so those of the last batch give way to the present ones."""
        for number in self._awaited:
            self._study.tell(number, state=self._optuna.trial.TrialState.FAIL)
        self._study.sampler = self._optuna.samplers.TPESampler(n_startup_trials=0, seed=seed)
        for point in running:
            self._add(point, state=self._optuna.trial.TrialState.RUNNING)
        waiting = self._study.get_trials(deepcopy=False, states=[self._optuna.trial.TrialState.RUNNING])
        self._awaited = [trial.number for trial in waiting]

    def suggest(self) -> np.ndarray:
        space, trial = self._space, self._study.ask()
        self._awaited.append(trial.number)
        numbers = {name: parameter.axis.low for name, parameter in space.parameters.items()}
        for name in [*(name for name in space.parameters if name not in space.conditions), *space.conditions]:
            if name in space.conditions and not space.activity(numbers)[name]:
                continue
            if (axis := space.parameters[name].axis).real:
                numbers[name] = trial.suggest_float(name, axis.low, axis.high, log=axis.log)
            elif axis.ordered:
                numbers[name] = trial.suggest_int(name, int(axis.low), int(axis.high), log=axis.log)
            else:
                numbers[name] = trial.suggest_categorical(name, self._distributions[name].choices)
        return self._coding.points(np.array([list(numbers.values())], dtype=float))

    def _add(self, point: np.ndarray, **fields: Any) -> None:
        numbers, coding = self._coding.numbers(point), self._coding
        params = {
            name: float(number) if real else int(number)
            for name, number, real, active in zip(
                self._space.parameters, numbers, coding.real, coding.active(numbers), strict=True
            )
            if active
        }
        distributions = {name: self._distributions[name] for name in params}
        self._study.add_trial(self._optuna.trial.create_trial(params=params, distributions=distributions, **fields))


class Tpe:
    def __init__(self, space: Space, goals: Goals, options: Options) -> None:
        refuse_pool("tpe", space)
        refuse_groups("tpe", goals)
        try:
            version = metadata.version("optuna")
        except metadata.PackageNotFoundError:
            version = None
        if version is None or int(version.split(".")[0]) < OLDEST_OPTUNA:
            raise ConfigError(
                f"strategy=tpe needs Optuna {OLDEST_OPTUNA} or later, and found {version or 'none'}. "
                "Run `pip install --upgrade 'torchbo[optuna]'`, or use strategy=gp."
            )
        self._journal = Journal(space, goals, partial(Mirror, space, goals))
        self._sobol = Sobol(space, goals, options)
        self._n_startup = options.startup(STARTUP)

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        mirror = self._journal.catch_up(history)
        if not mirror.results or len(history.trials) < self._n_startup * history.repeats:
            return self._sobol.propose(history, q, rng)
        mirror.begin([point for _, point in sorted(self._journal.running.items())], int(rng.integers(2**31)))
        return self._journal.breed(q, lambda: (mirror.suggest(), {}), rng)
