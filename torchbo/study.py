"""Ask for configurations, tell their results."""

import copy
import math
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchbo import table
from torchbo.definition import (
    Definition,
    build_space,
    check_resume,
    metric_constraints,
    parse_repeats,
    stored_parameters,
)
from torchbo.devices import Placement, check_device
from torchbo.errors import ConfigError, MissingMetricError, TorchboError
from torchbo.head_start import read_head_start
from torchbo.history import History
from torchbo.hunches import parse_beliefs
from torchbo.ledger import Ledger
from torchbo.limits import require_within
from torchbo.objectives import Goals
from torchbo.parameters import Parameter, plain, require_count, require_number
from torchbo.planning import Planner
from torchbo.pool import Pool
from torchbo.progress import require_step
from torchbo.stopping import parse_early_stopping
from torchbo.store import Store, find_store
from torchbo.strategies import create_strategy, stored_strategy
from torchbo.strategies.base import Options, Strategy
from torchbo.trial import Metrics, Prediction, Trial

if TYPE_CHECKING:
    import pandas

    from torchbo.surrogates.model import Surrogate


class Study:
    """A search over a space. The manual's page on the Python API describes each option."""

    def __init__(
        self,
        space: Mapping[str, Parameter] | None = None,
        *,
        pool: "pandas.DataFrame | str | Path | None" = None,
        objectives: Mapping[str, str] | None = None,
        direction: str | Sequence[str] | None = None,
        constraints: Iterable[str] | None = None,
        conditions: Mapping[str, str] | None = None,
        thresholds: Mapping[str, float] | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
        costs: Mapping[str, float] | None = None,
        repeats: Mapping[str, Sequence[Any]] | None = None,
        early_stopping: bool | Mapping[str, Any] | None = None,
        start_from: Any = None,
        beliefs: Mapping[str, Any] | None = None,
        n_trials: int | None = None,
        n_startup: int | None = None,
        seed: int | None = None,
        strategy: str | Mapping[str, Any] = "gp",
        acquisition: str = "auto",
        device: str = "auto",
        storage: str | Path | None = None,
        study_name: str = "study",
    ) -> None:
        texts = [constraints] if isinstance(constraints, str) else [str(text) for text in constraints or ()]
        self.space = build_space(space, pool, conditions, texts)
        self.goals = Goals(objectives, direction, metric_constraints(texts, self.space), thresholds, groups, costs)
        self.n_trials = None if n_trials is None else require_count("n_trials", n_trials, 1)
        self.definition = Definition(
            self.space,
            self.goals,
            parse_repeats(repeats, self.space),
            parse_early_stopping(early_stopping),
            parse_beliefs(beliefs, self.space),
            self.n_trials,
        )
        self.options = Options(
            seed=secrets.randbits(31) if seed is None else require_count("seed", seed, 0),
            acquisition=acquisition,
            device=check_device(device),
            n_startup=None if n_startup is None else require_count("n_startup", n_startup, 0),
            n_trials=self.n_trials,
            hunches=self.definition.hunches,
        )
        create_strategy(strategy, self.space, self.goals, self.options)  # refuses bad options before a file is made
        start = read_head_start(start_from, self.definition, lambda path: Study.load(path).trials)
        self._places: dict[tuple[int, float | None], list[float] | None] = {}
        self._memo: dict[Any, Any] = {}
        self._ledger = ledger = Ledger(None if storage is None else Store(storage, str(study_name)), self._restore)
        with ledger.change():
            stored = ledger.settings.get("arguments", {})
            if seed is None:
                self.options = replace(self.options, seed=stored.get("seed", self.seed))
            arguments = self.definition.stored() | {"strategy": stored_strategy(strategy), "seed": self.seed}
            arguments |= {"acquisition": acquisition, "n_startup": n_startup, "start_from": start.points}
            check_resume(stored, arguments, ledger.trials)
            ledger.update({"arguments": arguments})
            if ledger.transaction:
                ledger.transaction.put_pool(self.space.pool.numbers if self.space.pool else None)
            self.extend(start.results)
        self._chosen_strategy, self._planner = strategy, Planner(self.definition, start.points, self.seed)

    @cached_property
    def strategy(self) -> Strategy:
        return create_strategy(self._chosen_strategy, self.space, self.goals, self.options)

    @classmethod
    def load(cls, path: str | Path, study_name: str | None = None, *, writable: bool = False) -> "Study":
        """A stored study, from its file or sweep folder. Unless writable, a copy in memory: safe beside a sweep."""
        store = find_store(path, study_name)
        with store.transaction(read_only=True) as transaction:
            settings, trials, numbers = transaction.settings() or {}, transaction.trials(), transaction.pool()
        arguments: dict[str, Any] = dict(settings["arguments"])
        parameters = stored_parameters(arguments.pop("space"))
        arguments |= {"space": parameters} if numbers is None else {"pool": Pool(parameters, numbers)}
        if writable:
            return cls(**arguments, storage=store.path, study_name=store.study)
        # The strategy is made only if it is used, so that reading needs none of the modules that it imports.
        strategy, arguments["strategy"] = arguments["strategy"], "gp"
        study = cls(**arguments)
        study._chosen_strategy = strategy
        study._ledger.settings, study._ledger.trials = settings, [study._restore(trial) for trial in trials]
        return study

    def ask(self, q: int = 1) -> list[Trial]:
        """The next q trials to run; fewer only when the space or `n_trials` is used up."""
        require_within("trials in one ask", require_count("The number of trials to ask for", q, 0))
        with self.atomic():
            first = len(trials := self._ledger.trials)
            while (room := first + q - len(trials)) and (
                runs := self._planner.next_runs(self.strategy, self.history, room)
            ):
                for new, repeat in runs:
                    trial = Trial(len(trials), new.params | repeat, group=new.group, repeat=repeat, notes=new.notes)
                    self._ledger.put(replace(trial, started=time.time()))
            return [trial.copy() for trial in trials[first:]]

    def report(self, trial: Trial | int, step: float, metrics: Any) -> bool:
        """Records a running trial's metrics after `step` epochs (1, 2, ...), and says whether it should stop."""
        require_step(step)
        with self.atomic():
            known, stopping = self._running(trial), self.definition.stopping
            curves, watched = dict(known.curves), stopping.watched(self.goals) if stopping else {}
            previous = min((curves[name][-1][0] if name in curves else -math.inf for name in watched), default=0)
            for name, value in self.goals.read(metrics, known.group).items():
                curves[name] = [*(entry for entry in curves.get(name, []) if entry[0] < step), [plain(step), value]]
            known = replace(known, curves=curves)
            if stopping and stopping.should_stop(known, previous, self._ledger.trials, self.goals):
                known = replace(known, told_to_stop=True)
            self._ledger.put(known)
        return known.told_to_stop

    def tell(
        self,
        trial: Trial | int,
        result: Any,
        *,
        errors: Any = None,
        cost: float | None = None,
        stopped: bool | None = None,
    ) -> Trial:
        """Records a running trial's result: a number, a sequence or a mapping. NaN, infinity or None fails it.

        `errors` are standard errors, shaped like the result. A trial counts as `stopped` if `report` told it to stop.
        """
        cost = None if cost is None else require_number("cost", cost, 0, from_low=True)
        with self.atomic():
            known = self._running(trial)
            metrics, stopped = self.goals.read(result, known.group), known.told_to_stop if stopped is None else stopped
            if stopped:
                metrics = {name: curve[-1][1] for name, curve in known.curves.items()} | metrics
            elif not metrics.keys() <= set(self.goals.metrics):  # a stranger among them may be a misspelling
                self._require_wanted(known, metrics)
            cause, errors = self.goals.fault(metrics), self.goals.read_errors(errors, metrics, known.group)
            state: Any = "failed" if cause else "stopped" if stopped else "completed"
            return self._finish(replace(known, state=state, metrics=metrics, errors=errors, cause=cause), cost)

    def fail(self, trial: Trial | int, cause: str, metrics: Metrics | None = None) -> Trial:
        """Records that a running trial gave no usable result. The search learns to avoid its like."""
        with self.atomic():
            known = self._running(trial)
            return self._finish(replace(known, state="failed", metrics=dict(metrics or {}), cause=str(cause)), None)

    def restart(self, trial: Trial | int) -> Trial:
        """Forgets the progress of a running trial that is run again from its beginning."""
        with self.atomic():
            self._ledger.put(known := replace(self._running(trial), curves={}, told_to_stop=False))
        return known.copy()

    def _finish(self, trial: Trial, cost: float | None) -> Trial:
        now = time.time()
        trial = replace(trial, finished=now, cost=now - (trial.started or now) if cost is None else cost)
        self._ledger.put(trial)
        return trial.copy()

    def add(self, params: Mapping[str, Any], result: Any, *, errors: Any = None) -> Trial:
        """Records a result from elsewhere. It informs the search, and does not count towards `n_trials`."""
        configuration, repeat = self.definition.checked(params)
        metrics = self.goals.read(result)
        if metrics and not metrics.keys() & set(self.goals.metrics):
            raise self.goals.missing_metric(self.goals.metrics[0], metrics, "The result")
        cause, errors = self.goals.fault(metrics), self.goals.read_errors(errors, metrics)
        with self.atomic():
            number, params = len(self._ledger.trials), configuration | repeat
            state: Any = "failed" if cause else "completed"
            trial = Trial(number, params, state, metrics, errors=errors, repeat=repeat, cause=cause, added=True)
            self._ledger.put(trial)
            self._places[number, None] = self.space.numbers(configuration)
        return trial.copy()

    def extend(self, results: Iterable[tuple[Mapping[str, Any], Any]]) -> list[Trial]:
        """Adds (params, result) pairs, all or none. Those that the study held before the call are left out."""
        with self.atomic():
            require_within("trials in a study", len(results := list(results)))
            results = [(dict(params), self.goals.read(result)) for params, result in results]
            held = {self.definition.signature(trial.params, trial.metrics) for trial in self._ledger.trials if results}
            return [self.add(*pair) for pair in results if self.definition.signature(*pair) not in held]

    def record(self, trial: Trial) -> None:
        """Stores a trial as it is, in place of the one with its number, or as the next. For importers."""
        with self.atomic():
            if not 0 <= trial.number <= len(self._ledger.trials):
                raise ConfigError(f"The next trial's number is {len(self._ledger.trials)}, not {trial.number}.")
            self._places.pop((trial.number, trial.started), None)
            self._ledger.put(trial.copy())

    def require_metrics(self, trial: Trial | int, metrics: Metrics) -> None:
        """Fails a trial, and raises, if it lacks a metric that the study needs and no trial has ever reported."""
        if (known := self._find(trial)).told_to_stop:
            return
        try:
            self._require_wanted(known, metrics)
            if self.definition.stopping and all(other.state != "completed" for other in self._ledger.trials):
                self.definition.stopping.require_watched(known, self.goals)
        except MissingMetricError as error:
            self.fail(known, str(error), metrics)
            raise

    def _require_wanted(self, trial: Trial, metrics: Metrics) -> None:
        for name in self.goals.wanted(trial.group) if metrics else ():
            if name not in metrics and not any(name in other.metrics for other in self._ledger.trials):
                raise self.goals.missing_metric(name, metrics, f"Trial {trial.number}")

    def optimize(
        self, function: Callable[..., Any], n_trials: int | None = None, *, progress: bool = True
    ) -> Trial | None:
        """Calls `function(**params)` for `n_trials` more configurations, or until the study's own `n_trials`.

        An exception fails only its trial. Trials that an earlier call left unfinished run first. With groups, the
        function also gets `measure=<group>`. Returns the best trial, if there is one objective.
        """
        from torchbo.loop import optimize

        limit = None if n_trials is None else require_count("n_trials", n_trials, 0) * len(self.definition.runs)
        with self.exclusive():
            optimize(self, function, limit, progress)
        return self.best if len(self.goals.objectives) == 1 else None

    @property
    def seed(self) -> int:
        return self.options.seed

    @property
    def trials(self) -> list[Trial]:
        return list(self._ledger.trials)

    @property
    def history(self) -> History:
        return History(self.space, self.goals, self.trials, len(self.definition.runs), self._places, self._memo)

    @property
    def remaining(self) -> int | None:
        """Trials that `n_trials` still allows, repeats included."""
        return self._planner.remaining(self._ledger.trials)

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
        return [trial.copy() for trial in self.history.pareto_front()]

    @property
    def nearest_misses(self) -> list[Trial]:
        """The few results that break the constraints by least, nearest first."""
        return [trial.copy() for trial in self.history.nearest_misses()]

    @property
    def recommended(self) -> Prediction | None:
        """The configuration, among those run, that the model expects most of. One lucky result does not sway it."""
        self._require_one_objective("recommended", "predicted_front()")
        return next(iter(self.predicted_front(untried=False)), None)

    def predicted_front(self, *, untried: bool = True) -> list[Prediction]:
        """The model's feasible Pareto front, best first in the first objective; empty while there is no model."""
        from torchbo.strategies.recommend import predicted_front

        return predicted_front(self.history, self.options, untried)

    def surrogate(self) -> "Surrogate":
        """The fitted model: a GPyTorch model that BoTorch's acquisition functions accept."""
        from torchbo.surrogates.belief import fit_belief
        from torchbo.surrogates.model import build_surrogate

        if not (history := self.history).can_be_modelled:
            raise TorchboError("There is no surrogate yet: it needs two results for each metric.")
        require_within("results for surrogate()", results := len(history.inside))
        belief = Placement(self.options.device).run(partial(fit_belief, history, exact=True), results)
        return build_surrogate(belief, self.goals.metrics)

    def classify(self) -> "pandas.DataFrame":
        """Under the `epal` strategy, the designs with a `label`: pareto, discarded or unclassified."""
        if not hasattr(self.strategy, "classify"):
            raise ConfigError("Only strategy=epal classifies designs. Use pareto_front or predicted_front().")
        return self.strategy.classify(self.history)

    def to_dataframe(self) -> "pandas.DataFrame":
        import pandas

        header, rows = table.rows(self._ledger.trials, self.space)
        return pandas.DataFrame(rows, columns=header)

    def draft(self, spare: list[Trial]) -> "Study":
        """A copy in memory, with these trials too. It shares the strategy and its fits, and holds no lock here."""
        draft = copy.copy(self)
        draft.strategy, draft._ledger = self.strategy, Ledger(None, self._restore)
        draft._ledger.trials, draft._ledger.settings = self.trials + spare, self._ledger.settings
        return draft

    def atomic(self) -> AbstractContextManager[None]:
        """What is asked, told and added inside is recorded whole, or not at all."""
        return self._ledger.change()

    def exclusive(self) -> AbstractContextManager[None]:
        """While this is held, other programs cannot write to the study's file."""
        return self._ledger.store.exclusive() if self._ledger.store else nullcontext()

    @property
    def notes(self) -> dict[str, Any]:
        return plain(self._ledger.settings.get("notes", {}))

    def remember(self, **notes: Any) -> None:
        """Stores plain facts with the study."""
        with self.atomic():
            self._ledger.update({"notes": self.notes | plain(notes)})

    def annotate(self, trial: Trial | int, **notes: Any) -> Trial:
        """Stores plain facts with a trial."""
        with self.atomic():
            known = self._find(trial)
            self._ledger.put(known := replace(known, notes=known.notes | plain(notes)))
        return known.copy()

    def _find(self, trial: Trial | int) -> Trial:
        number = trial.number if isinstance(trial, Trial) else require_count("A trial, or its number,", trial, 0)
        known = self._ledger.trials[number : number + 1]
        if not known or (isinstance(trial, Trial) and trial.started != known[0].started):
            raise ConfigError(f"Trial {number} did not come from this study's ask(). Use add() for other results.")
        return known[0]

    def _running(self, trial: Trial | int) -> Trial:
        if (known := self._find(trial)).state != "running":
            raise ConfigError(f"Trial {known.number} is already {known.state}. Use add() for a second result.")
        return known

    def _require_one_objective(self, asked: str, instead: str) -> None:
        if len(self.goals.objectives) > 1:
            raise ConfigError(f"With several objectives there is no single {asked}. Use {instead}.")

    def _restore(self, trial: Trial) -> Trial:
        return replace(trial, params=self.space.own_values(trial.params))
