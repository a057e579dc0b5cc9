"""A torchbo space, searched by Optuna."""

import warnings

import optuna

import torchbo as tb
from torchbo.space import Space

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", module="optuna")
SAMPLERS = {"Optuna GP": optuna.samplers.GPSampler, "Optuna TPE": optuna.samplers.TPESampler}


def suggest(trial: optuna.Trial, space: Space) -> dict:
    """Define-by-run, so a parameter that does not exist is not suggested. Ordered values are integer ranks."""
    numbers = {name: parameter.axis.low for name, parameter in space.parameters.items()}
    for name, parameter in space.parameters.items():
        low, high, log, real, ordered = parameter.axis
        if not space.activity(numbers).get(name, True):
            continue
        if real:
            numbers[name] = trial.suggest_float(name, low, high, log=log)
        elif ordered:
            numbers[name] = trial.suggest_int(name, int(low), int(high), log=log)
        else:
            numbers[name] = trial.suggest_categorical(name, range(int(high) + 1))
    return space.params(list(numbers.values()))


def losses_of(player: str, parameters: dict, conditions: dict, function, trials: int, seed: int) -> list[float]:
    """The loss of each trial of one sequential run; NaN for a failure."""
    if player in SAMPLERS:
        study, space = optuna.create_study(sampler=SAMPLERS[player](seed=seed)), Space(parameters, conditions)
        study.optimize(lambda trial: function(**suggest(trial, space)), trials)
        return [float("nan") if trial.value is None else trial.value for trial in study.trials]
    options = {"torchbo": {}, "random": {"strategy": "random"}}.get(player, {"acquisition": player})
    study = tb.Study(parameters, conditions=conditions, seed=seed, **options)
    return [study.tell(t, function(**t.params)).metrics["value"] for _ in range(trials) for t in study.ask()]
