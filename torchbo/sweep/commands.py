"""The commands that resume a sweep, reproduce a trial, and start the app again."""

import os
import shlex
import sys
import traceback
from collections.abc import Sequence

from hydra._internal.utils import get_args_parser
from hydra.errors import HydraException
from hydra.types import RunMode

from torchbo.sweep.app import App
from torchbo.sweep.grammar import override_key, path_literal

_SWEEP_SETTINGS = ("hydra.sweep", "hydra.launcher", "hydra.mode", "hydra/sweeper/")
_SWEEP_GROUPS = ("hydra/sweeper", "hydra/launcher")


def from_shell() -> bool:
    """Whether `hydra.main` started this sweep, and not a call such as hydra-zen's `launch`."""
    return any(frame.f_code.co_name == "_run_hydra" for frame, _ in traceback.walk_stack(sys._getframe()))


def _program() -> list[str] | None:
    """The interpreter's arguments that start the app, or None unless Hydra read its overrides from a command line."""
    main = sys.modules["__main__"]
    if not from_shell() or not hasattr(main, "__file__"):
        return None
    return [sys.argv[0]] if main.__spec__ is None else ["-m", main.__spec__.name.removesuffix(".__main__")]


def rerun_command() -> list[str] | None:
    """What a new process must run to reach this same sweep, if anything does."""
    program, arguments = _program(), sys.argv[1:]
    head = sys.orig_argv[: len(sys.orig_argv) - len(arguments)]
    # A test runner or a notebook that fills in sys.argv would be started again as a whole.
    if program is None or [*head, *arguments] != sys.orig_argv or head[-1] != program[-1]:
        return None
    if len(program) == 1:
        # The app may have changed directory since it started.
        head[-1] = os.fspath(sys.modules["__main__"].__file__ or head[-1])
    return [sys.executable, *head[1:], *arguments]


def flags_first() -> list[str]:
    """The command's arguments, such that more overrides can follow. Hydra refuses them on both sides of a flag."""
    arguments = sys.argv[1:]
    overrides = get_args_parser().parse_known_args(arguments)[0].overrides
    return [*(word for word in arguments if word not in overrides), *overrides]


class Commands:
    def __init__(self, app: App, example: Sequence[str]) -> None:
        """`example` holds the overrides of some trial."""
        self._sweep_dir = app.sweep_dir
        program = _program()
        self._start = None if program is None else [sys.orig_argv[0], *program]
        self._single_run = [] if program is None else [*_config_flags(), *_single_run_overrides(app, example)]

    def resume(self) -> str:
        folder = f"hydra.sweep.dir={path_literal(self._sweep_dir)}"
        if self._start is None:
            return f"the same call, with the override {folder}"
        kept = [word for word in flags_first() if override_key(word) != "hydra.sweep.dir"]
        return shlex.join([*self._start, *kept, folder])

    def reproduce(self, overrides: Sequence[str]) -> str | None:
        return None if self._start is None else shlex.join([*self._start, *self._single_run, *overrides])


def _config_flags() -> list[str]:
    options = get_args_parser().parse_known_args(sys.argv[1:])[0]
    given = {name: getattr(options, f"config_{name}") for name in ("path", "name", "dir")}
    return [f"--config-{name}={value}" for name, value in given.items() if value is not None]


def _single_run_overrides(app: App, example: Sequence[str]) -> list[str]:
    """The fewest overrides of Hydra's own settings that give one plain run of the same app."""
    given = app.hydra_overrides
    groups = [line for line in given if override_key(line) in _SWEEP_GROUPS]
    rest = [line for line in given if line not in groups and not override_key(line).startswith(_SWEEP_SETTINGS)]
    try:
        loader = app.context.config_loader
        config = loader.load_configuration(app.config.hydra.job.config_name, [*rest, *example], RunMode.RUN)
    except HydraException:
        # The config holds settings that only the chosen sweeper or launcher accepts.
        config, rest = app.config, [*groups, *rest]
    return [*rest, "hydra.mode=RUN"] if config.hydra.mode == RunMode.MULTIRUN else rest
