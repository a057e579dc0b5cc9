"""Ask for configurations, tell their results."""

import logging
import secrets
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from torchbo import table
from torchbo.coding import Coding
from torchbo.devices import check_device, choose_device
from torchbo.errors import ConfigError, MissingMetricError, TorchboError, did_you_mean
from torchbo.history import History
from torchbo.ledger import Ledger
from torchbo.objectives import Goals, parse_constraint
from torchbo.parameters import Choice, Parameter, identity, is_number, plain, require_count
from torchbo.settings import check_resume, describe
from torchbo.space import Space
from torchbo.store import Store
from torchbo.strategies import create_strategy
from torchbo.strategies.base import Options
from torchbo.trial import Metrics, Prediction, Trial

if TYPE_CHECKING:
    import pandas

    from torchbo.surrogates.model import Surrogate

log = logging.getLogger(__name__)
HOPELESS_FAILURES = 5  # failures, with no success, after which `optimize` gives up


class Study:
    """A search over a space. The manual's page on the Python API describes each option."""

    def __init__(
        self,
        space: Mapping[str, Parameter],
        *,
        objectives: Mapping[str, str] | None = None,
        direction: str | Sequence[str] | None = None,
        constraints: Iterable[str] | None = None,
        conditions: Mapping[str, str] | None = None,
        thresholds: Mapping[str, float] | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
        costs: Mapping[str, float] | None = None,
        n_trials: int | None = None,
        n_startup: int | None = None,
        seed: int | None = None,
        strategy: str = "gp",
        acquisition: str = "auto",
        device: str = "auto",
        storage: str | Path | None = None,
        study_name: str = "study",
    ) -> None:
        texts = [constraints] if isinstance(constraints, str) else [str(text) for text in constraints or ()]
        self.space = Space(space, conditions, texts)
        rules = [rule.text for rule in self.space.rules]
        limits = [limit for text in texts if text not in rules for limit in parse_constraint(text, space)]
        self.goals = Goals(objectives, direction, limits, thresholds, groups, costs)
        self.n_trials = None if n_trials is None else require_count("n_trials", n_trials, 1)
        if rules and not len(Coding(self.space).sample(1, np.empty(0, np.int64), np.random.default_rng(0))):
            raise ConfigError(f"Found no configuration that meets {' and '.join(map(repr, rules))}. Loosen them.")
        options = Options(
            seed=secrets.randbits(31) if seed is None else require_count("seed", seed, 0),
            acquisition=acquisition,
            device=check_device(device),
            n_startup=None if n_startup is None else require_count("n_startup", n_startup, 0),
        )
        create_strategy(strategy, self.goals, options)  # refuses bad options before a file is made
        self._ledger = Ledger(None if storage is None else Store(storage, str(study_name)), self._restore)
        with self._ledger.change() as change:
            stored = self._ledger.settings
            self._options = options if seed is not None else replace(options, seed=stored.get("seed", options.seed))
            change.settings = describe(self.space, self.goals, self._options, strategy, self.n_trials)
            check_resume(stored, change.settings, self._ledger.trials)
        self._strategy = create_strategy(strategy, self.goals, self._options)
        self._places: dict[int, list[float] | None] = {}

    def ask(self, q: int = 1) -> list[Trial]:
        """The next q trials to run; fewer only when the space or `n_trials` is used up."""
        return self._ask(require_count("The number of trials to ask for", q, 0), {})

    def _ask(self, q: int, notes: dict[str, Any]) -> list[Trial]:
        with self._ledger.change() as change:
            first = len(self._ledger.trials)
            if self.n_trials is not None:
                q = min(q, self.n_trials - self._spent())
            if q > 0:
                proposals = self._strategy.propose(self._history(), q, np.random.default_rng([self.seed, first]))
                change.trials = [
                    Trial(number, new.params, group=new.group, started=time.time(), notes=new.notes | notes)
                    for number, new in enumerate(proposals, first)
                ]
        return [_copy(trial) for trial in change.trials]

    def tell(self, trial: Trial | int, result: Any, *, cost: float | None = None) -> Trial:
        """Records a running trial's result: a number, a sequence or a mapping. NaN, infinity or None fails it."""
        if cost is not None and not (is_number(cost) and 0 <= cost < float("inf")):
            raise ConfigError(f"cost must be a number, zero or more, not {cost!r}.")
        group = self._find(trial).group
        metrics = self.goals.read(result, group)
        if not metrics.keys() <= set(self.goals.metrics):  # a stranger among them may be a misspelling
            self.require_metrics(trial, metrics)
        return self._finish(trial, metrics, self.goals.fault(metrics), cost)

    def fail(self, trial: Trial | int, cause: str, metrics: Metrics | None = None) -> Trial:
        """Records that a running trial gave no usable result. Its configuration is not proposed again."""
        return self._finish(trial, dict(metrics or {}), str(cause) or "failed", None)

    def _finish(self, trial: Trial | int, metrics: Metrics, cause: str | None, cost: float | None) -> Trial:
        with self._ledger.change() as change:
            known, now = self._find(trial), time.time()
            if known.state != "running":
                raise ConfigError(f"Trial {known.number} is already {known.state}. Use add() for a second result.")
            cost = now - (known.started or now) if cost is None else float(cost)
            known = replace(known, metrics=metrics, cause=cause, finished=now, cost=cost)
            change.trials = [replace(known, state="failed" if cause else "completed")]
        return _copy(change.trials[0])

    def add(self, params: Mapping[str, Any], result: Any) -> Trial:
        """Records a result from elsewhere. It informs the search, and does not count towards `n_trials`."""
        numbers, metrics = self.space.numbers(dict(params)), self.goals.read(result)
        with self._ledger.change() as change:
            cause = self.goals.fault(metrics)
            state: Any = "failed" if cause else "completed"
            trial = Trial(len(self._ledger.trials), self.space.params(numbers), state, metrics, cause=cause, added=True)
            if metrics and not metrics.keys() & set(self.goals.metrics):
                self._require(self.goals.metrics, metrics, "The result")
            change.trials = [trial]
        self._places[trial.number] = numbers
        return _copy(trial)

    def require_metrics(self, trial: Trial | int, metrics: Metrics) -> None:
        """Raises if these metrics lack one that the trial should report, and that no trial has ever reported."""
        known = self._find(trial)
        missing = [name for name in self.goals.wanted(known.group) if name not in metrics]
        never = [name for name in missing if not any(name in other.metrics for other in self._ledger.trials)]
        if metrics and never:
            self._require(never, metrics, f"Trial {known.number}")

    def _require(self, names: list[str], metrics: Metrics, who: str) -> None:
        role = "objective" if names[0] in self.goals.objectives else "constrained metric"
        hint = did_you_mean(names[0], metrics.keys() - set(self.goals.metrics))
        raise MissingMetricError(
            f"{who} lacks the {role} {names[0]!r}. It reported: {', '.join(metrics)}. "
            + (hint if hint.startswith("Did") else f"Report {names[0]!r}, or name one of these instead.")
        )

    def optimize(
        self, function: Callable[..., Any], n_trials: int | None = None, *, progress: bool = True
    ) -> Trial | None:
        """Calls `function(**params)` for `n_trials` more trials, or until the study's own `n_trials`.

        An exception fails only its trial. Trials that an earlier call left unfinished run first. With groups, the
        function also gets `measure=<group>`. Returns the best trial, if there is one objective.
        """
        from tqdm.auto import tqdm

        limits = [] if n_trials is None else [require_count("n_trials", n_trials, 0)]
        with self.exclusive():
            cut_off = [t for t in self.trials if t.state == "running" and t.notes.get("runner") == "optimize"]
            if self.n_trials is not None:
                limits.append(max(0, self.n_trials - self._spent()) + len(cut_off))
            total, done, single = min(limits, default=None), 0, len(self.goals.objectives) == 1
            with tqdm(total=total, unit="trial", disable=not progress) as bar:
                while done != total and (trials := cut_off[done : done + 1] or self._ask(1, {"runner": "optimize"})):
                    self._run(function, trials[0])
                    done += 1
                    if progress and (front := self.pareto_front):
                        name = next(iter(self.goals.objectives))
                        bar.set_postfix({name: front[0].metrics[name]} if single else {"front": len(front)}, False)
                    bar.update()
        return self.best if single else None

    def _run(self, function: Callable[..., Any], trial: Trial) -> None:
        start = time.perf_counter()
        try:
            result = function(**plain(trial.params), **({"measure": trial.group} if trial.group else {}))
        except Exception as error:
            log.warning("Trial %d failed: %r", trial.number, error)
            self.annotate(trial, traceback=traceback.format_exc())
            self.fail(trial, f"{type(error).__name__}: {error}")
        else:
            metrics = self.goals.read(result, trial.group)
            try:
                self.require_metrics(trial, metrics)
            except MissingMetricError as error:
                self.fail(trial, str(error), metrics)
                raise
            self.tell(trial, metrics, cost=time.perf_counter() - start)
        failed = [known for known in self._ledger.trials if known.state == "failed"]
        if len(failed) >= HOPELESS_FAILURES and all(known.state != "completed" for known in self._ledger.trials):
            first = failed[0].notes.get("traceback", failed[0].cause)
            raise TorchboError(f"All {len(failed)} trials failed. The first:\n{first}")

    @property
    def seed(self) -> int:
        return self._options.seed

    @property
    def trials(self) -> list[Trial]:
        return list(self._ledger.trials)

    @property
    def best(self) -> Trial | None:
        """The best completed, feasible result as observed, or None while there is none."""
        self._require_one_objective("best", "pareto_front")
        return next(iter(self.pareto_front), None)

    @property
    def best_value(self) -> float | None:
        return best.metrics[next(iter(self.goals.objectives))] if (best := self.best) else None

    @property
    def pareto_front(self) -> list[Trial]:
        """The completed, feasible results that no other beats in every objective."""
        return [_copy(trial) for trial in self._history().pareto_front()]

    @property
    def nearest_misses(self) -> list[Trial]:
        """The few results that break the constraints by least, nearest first."""
        return [_copy(trial) for trial in self._history().nearest_misses()]

    @property
    def recommended(self) -> Prediction | None:
        """The configuration, among those run, that the model expects most of. One lucky result does not sway it."""
        self._require_one_objective("recommended", "predicted_front()")
        return next(iter(self.predicted_front(untried=False)), None)

    def predicted_front(self, *, untried: bool = True) -> list[Prediction]:
        """The model's feasible Pareto front, best first in the first objective; empty while there is no model."""
        from torchbo.strategies.recommend import predicted_front

        return predicted_front(self._history(), self._options, untried)

    def surrogate(self) -> "Surrogate":
        """The fitted model: a GPyTorch model that BoTorch's acquisition functions accept."""
        from torchbo.surrogates.belief import fit_belief
        from torchbo.surrogates.model import build_surrogate

        history = self._history()
        if not history.can_be_modelled:
            raise TorchboError("There is no surrogate yet: it needs two results for each metric.")
        belief = fit_belief(history, choose_device(self._options.device, len(history.inside)))
        return build_surrogate(belief, self.goals.metrics)

    def to_dataframe(self) -> "pandas.DataFrame":
        import pandas

        header, rows = table.rows(self._ledger.trials, self.space)
        return pandas.DataFrame(rows, columns=header)

    def exclusive(self) -> AbstractContextManager[None]:
        """While this is held, other programs cannot write to the study's file."""
        return self._ledger.store.exclusive() if self._ledger.store else nullcontext()

    @property
    def notes(self) -> dict[str, Any]:
        return plain(self._ledger.settings.get("notes", {}))

    def remember(self, **notes: Any) -> None:
        """Stores plain facts with the study."""
        with self._ledger.change() as change:
            change.settings = {"notes": self.notes | plain(notes)}

    def annotate(self, trial: Trial | int, **notes: Any) -> Trial:
        """Stores plain facts with a trial."""
        with self._ledger.change() as change:
            known = self._find(trial)
            change.trials = [replace(known, notes=known.notes | plain(notes))]
        return _copy(change.trials[0])

    def _history(self) -> History:
        return History(self.space, self.goals, self.trials, self._places)

    def _spent(self) -> int:
        return sum(not trial.added for trial in self._ledger.trials)

    def _find(self, trial: Trial | int) -> Trial:
        number = trial.number if isinstance(trial, Trial) else require_count("A trial, or its number,", trial, 0)
        if number >= len(self._ledger.trials):
            with self._ledger.change():  # another program may have asked for it
                pass
        known = self._ledger.trials[number : number + 1]
        if not known or (isinstance(trial, Trial) and trial.started != known[0].started):
            raise ConfigError(f"Trial {number} did not come from this study's ask(). Use add() for other results.")
        return known[0]

    def _require_one_objective(self, asked: str, instead: str) -> None:
        if len(self.goals.objectives) > 1:
            raise ConfigError(f"With several objectives there is no single {asked}. Use {instead}.")

    def _restore(self, trial: Trial) -> Trial:
        def own_value(name: str, value: Any) -> Any:
            parameter = self.space.parameters.get(name)
            if isinstance(parameter, Choice) and (number := parameter.number(value)) is not None:
                return known if identity(known := parameter.value(number)) == identity(value) else value
            return value

        return replace(trial, params={name: own_value(name, value) for name, value in trial.params.items()})


def _copy(trial: Trial) -> Trial:
    """A trial that its receiver may change without changing the study."""
    return replace(trial, params=plain(trial.params), metrics=dict(trial.metrics))
