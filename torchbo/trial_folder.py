"""What a running trial and the sweeper tell each other.

They talk through files in the trial's own folder, which works on a cluster's shared disk and lets a result outlive
the sweeper.
"""

import json
import os
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

ENVIRONMENT_VARIABLE = "TORCHBO_TRIAL"

# Claimed for each record when a trial begins, so that a disk that fills up during training cannot cost its result.
_RESERVED_BYTES = 32 * 1024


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

    def create(self, number: int, overrides: list[str]) -> None:
        """Raises FileExistsError if the folder is taken: an old checkpoint or result must not reach a new trial."""
        self.path.mkdir(parents=True)
        self._file("order.json").parent.mkdir()
        self._file("order.json").write_text(json.dumps({"number": number, "overrides": overrides}))

    def result(self) -> Result | None:
        return Result(**self._read("result.json")) if self._has("result.json") else None

    def began(self) -> int | None:
        """A stamp that changes each time the task begins, or None before the first. Clocks differ among hosts."""
        return self._file("began").stat().st_mtime_ns if self._has("began") else None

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

    @property
    def cancelled(self) -> bool:
        return self._has("cancelled")

    def begin(self) -> None:
        self._file("began").parent.mkdir(parents=True, exist_ok=True)
        for name in ("logged.json", "result.part"):
            self._file(name).write_bytes(b"{}".ljust(_RESERVED_BYTES))
        self._file("began").write_text(str(time.time()))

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


def tail(path: Path, lines: int = 30) -> str:
    """The end of a log, or nothing if there is none."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 8192))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    except FileNotFoundError:
        return ""
