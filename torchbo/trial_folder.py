"""What a running trial and the sweeper tell each other.

They talk through files in the trial's own folder, which works on a cluster's shared disk and lets a result outlive
the sweeper.
"""

import json
import math
import os
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

ENVIRONMENT_VARIABLE = "TORCHBO_TRIAL"

# Claimed for each record when a trial begins, so that a disk that fills up during training cannot cost its result.
_RESERVED_BYTES = 32 * 1024
# A step is recorded once it is this many times the last: every one of the first 50, and 550 of a million.
_STEP_GROWTH = 1.02
_VERDICT_SECONDS = 5.0  # A trial waits no longer for a sweeper that is busy or gone.

# A step and its metrics, by name or in order. None says that the task began again, as after a requeue.
Entry = tuple[float, dict[str, float] | list[float]] | None


@dataclass(frozen=True)
class Result:
    """How a trial ended. `cause` is set if it failed, and `details` then holds the traceback or the log's end."""

    logged: dict[str, float] = field(default_factory=dict)
    returned: dict[str, float] = field(default_factory=dict)
    returned_names: bool = False  # The task returned a mapping, and not bare numbers.
    seconds: float | None = None
    cause: str | None = None
    details: str = ""
    out_of_space: bool = False  # It failed on a full disk, which is seldom the parameters' fault.


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    @classmethod
    def current(cls) -> "TrialFolder | None":
        """The folder of the trial that this process belongs to."""
        path = os.environ.get(ENVIRONMENT_VARIABLE)
        return cls(Path(path)) if path else None

    @property
    def log(self) -> Path:
        return self.path / "trial.log"

    def _file(self, name: str) -> Path:
        return self.path / ".torchbo" / name

    def _has(self, name: str) -> bool:
        # Listing the directory makes an NFS client drop its cached "no such file".
        try:
            return any(entry.name == name for entry in self._file(name).parent.iterdir())
        except FileNotFoundError:
            return False

    def _read(self, name: str) -> Any:
        return json.loads(self._file(name).read_bytes())

    # The sweeper's side.

    def create(self, number: int, overrides: list[str], rungs: list[float]) -> None:
        """Raises FileExistsError if the folder is taken: an old checkpoint or result must not reach a new trial."""
        self.path.mkdir(parents=True)
        self._file("order.json").parent.mkdir()
        self._file("order.json").write_text(json.dumps({"number": number, "overrides": overrides, "rungs": rungs}))

    def result(self) -> Result | None:
        return Result(**self._read("result.json")) if self._has("result.json") else None

    def began(self) -> int | None:
        """A stamp that changes each time the task begins, or None before the first. Clocks differ among hosts."""
        return self._file("began").stat().st_mtime_ns if self._has("began") else None

    def progress(self, position: int = 0) -> tuple[list[Entry], int]:
        """The whole lines after a position in the file, and the position after them."""
        try:
            with self._file("progress.jsonl").open("rb") as file:
                file.seek(position)
                *lines, _ = file.read().split(b"\n")
        except FileNotFoundError:
            return [], position
        entries = []
        for line in lines:
            with suppress(ValueError):  # A full disk may have cut it off.
                entries.append(json.loads(line))
        return entries, position + sum(len(line) + 1 for line in lines)

    def answer(self, position: int, stop: bool) -> None:
        """Say that the progress up to a position was judged, and with what verdict."""
        if stop:
            self._file("stop").touch()
        else:
            self._file("stop").unlink(missing_ok=True)
        self._overwrite("judged", str(position).encode(), durable=False)

    @property
    def cut_short(self) -> bool:
        """A fit ended before its time because it was told to."""
        return self._has("cut_short")

    @property
    def loop_was_told(self) -> bool:
        """`torchbo.report` returned True."""
        return self._has("loop_was_told")

    def cancel(self) -> None:
        """Tell a process that may still come, or linger, that its result is not wanted."""
        if self._has("order.json"):
            self._file("cancelled").touch()

    def check_space(self) -> None:
        """Raise OSError if the disk is full: a failure is then the disk's, and says nothing about the trial."""
        with tempfile.TemporaryFile(dir=self.path) as probe:
            probe.write(bytes(4 * _RESERVED_BYTES))
            probe.flush()

    # The trial's side.

    def order(self) -> tuple[int, list[str]]:
        order = self._read("order.json")
        return order["number"], order["overrides"]

    def rungs(self) -> list[float]:
        """The steps at which the trial may be stopped: none without early stopping."""
        return self._read("order.json")["rungs"] if self._has("order.json") else []

    @property
    def cancelled(self) -> bool:
        return self._has("cancelled")

    def begin(self) -> None:
        self._file("began").parent.mkdir(parents=True, exist_ok=True)
        for name in ("logged.json", "result.part"):
            self._file(name).write_bytes(b"{}".ljust(_RESERVED_BYTES))
        if self._has("began"):
            self.append(None)
            for name in ("stop", "cut_short", "loop_was_told"):
                self._file(name).unlink(missing_ok=True)
        self._file("began").write_text(str(time.time()))

    def append(self, entry: Entry) -> int:
        """Add to the progress, and return the position after it. A curve is not worth failing a trial for."""
        with suppress(OSError), self._file("progress.jsonl").open("ab") as file:
            file.write(json.dumps(entry).encode() + b"\n")
            return file.tell()
        return 0

    def await_verdict(self, position: int) -> None:
        deadline = time.monotonic() + _VERDICT_SECONDS
        while time.monotonic() < deadline:
            if self._has("judged") and int(self._file("judged").read_bytes() or 0) >= position:
                return
            time.sleep(0.02)

    @property
    def told_to_stop(self) -> bool:
        return self._has("stop")

    def mark_cut_short(self) -> None:
        self._file("cut_short").touch()

    def mark_loop_told(self) -> None:
        self._file("loop_was_told").touch()

    def logged(self) -> dict[str, float]:
        return self._read("logged.json") if self._has("logged.json") else {}

    def log_metrics(self, metrics: dict[str, float]) -> None:
        """Add to what was logged before. It goes through a file since `ddp_spawn` trains in other processes."""
        record = json.dumps(self.logged() | metrics).encode()
        self._overwrite("logged.json", record.ljust(_RESERVED_BYTES), durable=False)

    def finish(self, result: Result) -> None:
        self._overwrite("result.part", json.dumps(asdict(result)).encode(), durable=True)
        self._file("result.part").replace(self._file("result.json"))
        self._file("logged.json").unlink(missing_ok=True)

    def _overwrite(self, name: str, content: bytes, durable: bool) -> None:
        # No O_TRUNC, which would give the reserved blocks away before they are used.
        with os.fdopen(os.open(self._file(name), os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(content)
            file.truncate()
            if durable:
                os.fsync(file.fileno())


class ProgressWriter:
    """A trial's side of its curve. It thins a long one, and waits for a verdict only at early stopping's rungs."""

    def __init__(self, folder: TrialFolder) -> None:
        self._folder, self._rungs = folder, folder.rungs()
        self._written = -math.inf
        self._held: Entry = None

    def report(self, step: float, metrics: dict[str, float] | list[float]) -> bool:
        """Returns whether the trial should stop."""
        # A rung is a power, which may be a rounding error above the step that it means.
        at_rung = any(self._written < rung * (1 - 1e-9) <= step for rung in self._rungs)
        self._held = (step, metrics)
        if at_rung or not self._written < step < self._written * _STEP_GROWTH:
            position = self.flush()
            if at_rung and not self._folder.told_to_stop:
                self._folder.await_verdict(position)
        return bool(self._rungs) and self._folder.told_to_stop

    def flush(self) -> int:
        """Writes the latest step if thinning left it out, since a curve's end says how far the trial got."""
        if (entry := self._held) is None:
            return 0
        self._written, self._held = entry[0], None
        return self._folder.append(entry)


def tail(path: Path, lines: int = 30) -> str:
    """The end of a log, or nothing if there is none."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 8192))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    except FileNotFoundError:
        return ""
