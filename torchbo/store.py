"""A study's plain facts in SQLite. One file can hold several studies, by name."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from torchbo.errors import ConfigError, StorageError, require_known
from torchbo.files import STORE_FILE
from torchbo.trial import Trial

APPLICATION_ID = 0x7462626F  # "tbbo": tells our files from other programs' databases
FORMAT_VERSION = 1
BUSY_SECONDS = 60
_SCHEMA = (
    "CREATE TABLE studies (name TEXT PRIMARY KEY, settings TEXT NOT NULL)",
    "CREATE TABLE trials (study TEXT NOT NULL, number INTEGER NOT NULL, revision INTEGER NOT NULL,"
    " record TEXT NOT NULL, PRIMARY KEY (study, number))",
    # A pool's axis numbers, row after row, as little-endian float64.
    "CREATE TABLE pools (study TEXT PRIMARY KEY, width INTEGER NOT NULL, numbers BLOB NOT NULL)",
    "CREATE INDEX trials_by_revision ON trials (study, revision)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def to_json(value: Any) -> str:
    try:
        return json.dumps(value)
    except TypeError as error:
        raise ConfigError(
            f"A stored study holds only numbers, text, None, lists and mappings: {error}. Use a name for it instead."
        ) from None


class Transaction:
    """Reads and writes of one study, which are committed together or not at all."""

    def __init__(self, connection: sqlite3.Connection, study: str) -> None:
        self._run, self._study = connection.execute, study

    def settings(self) -> dict[str, Any] | None:
        row = self._run("SELECT settings FROM studies WHERE name = ?", [self._study]).fetchone()
        return json.loads(row[0]) if row else None

    def put_settings(self, settings: dict[str, Any]) -> None:
        self._run("INSERT OR REPLACE INTO studies VALUES (?, ?)", [self._study, to_json(settings)])

    def pool(self) -> np.ndarray | None:
        row = self._run("SELECT width, numbers FROM pools WHERE study = ?", [self._study]).fetchone()
        return np.frombuffer(row[1], "<f8").reshape(-1, row[0]).copy() if row else None

    def put_pool(self, numbers: np.ndarray | None) -> None:
        if numbers is None:
            self._run("DELETE FROM pools WHERE study = ?", [self._study])
        elif (stored := self.pool()) is None or not np.array_equal(stored, numbers):
            row = [self._study, numbers.shape[1], numbers.astype("<f8").tobytes()]
            self._run("INSERT OR REPLACE INTO pools VALUES (?, ?, ?)", row)

    def study_names(self) -> list[str]:
        return [name for (name,) in self._run("SELECT name FROM studies ORDER BY name")]

    def revision(self) -> int:
        """Grows with every write of a trial, so that a reader can fetch only what is new."""
        return self._run("SELECT MAX(revision) FROM trials WHERE study = ?", [self._study]).fetchone()[0] or 0

    def trials(self, after_revision: int = 0) -> list[Trial]:
        found = self._run("SELECT record FROM trials WHERE study = ? AND revision > ?", [self._study, after_revision])
        return sorted((Trial(**json.loads(record)) for (record,) in found), key=lambda trial: trial.number)

    def put(self, trial: Trial) -> None:
        row = [self._study, trial.number, self.revision() + 1, to_json(vars(trial))]
        self._run("INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?)", row)


class Store:
    """Connects anew for each transaction, so it is safe in any thread and leaves nothing open across a fork."""

    def __init__(self, path: str | Path, study: str) -> None:
        if "://" in str(path):
            raise ConfigError(f"storage must be the path of a file, like 'study.db', not the URL {path!r}.")
        self.path, self.study = Path(path).expanduser().resolve(), study
        digest = hashlib.sha256(study.encode()).hexdigest()[:8]
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.{digest}.lock"), thread_local=False)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keeps other writers off the study. The system drops the lock when its process dies."""
        try:
            self._lock.acquire(timeout=2)  # long enough for another program's single write to end
        except Timeout:
            raise StorageError(
                f"The study {self.study!r} in {self.path} is busy: another sweep is running it. "
                "Wait for that sweep, or use another storage or study_name."
            ) from None
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def transaction(self, read_only: bool = False) -> Iterator[Transaction]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # The default rollback journal stays: WAL is unsafe on shared disks.
            with closing(sqlite3.connect(self.path, BUSY_SECONDS, isolation_level=None)) as connection:
                connection.execute("BEGIN" if read_only else "BEGIN IMMEDIATE")
                self._check_format(connection, read_only)
                yield Transaction(connection, self.study)
                connection.execute("COMMIT")
        except (sqlite3.Error, PermissionError, FileExistsError, NotADirectoryError) as error:
            raise StorageError(f"Cannot use the study file {self.path}: {error}.") from error

    def _check_format(self, connection: sqlite3.Connection, read_only: bool) -> None:
        query = "SELECT *, (SELECT COUNT(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        application, version, tables = connection.execute(query).fetchone()
        if not tables and read_only:
            raise StorageError(f"{self.path} holds no study.")
        if not tables:
            for statement in _SCHEMA:
                connection.execute(statement)
        elif application != APPLICATION_ID:
            raise StorageError(f"{self.path} is another program's database, and was left as it is. Use another file.")
        elif version > FORMAT_VERSION:
            raise StorageError(
                f"{self.path} has format {version}, and this torchbo reads up to {FORMAT_VERSION}. Upgrade torchbo."
            )


def study_file(path: str | Path) -> Path:
    """The file itself, or the one in a sweep's folder."""
    return file / STORE_FILE if (file := Path(path).expanduser()).is_dir() else file


def find_store(path: str | Path, study: str | None = None) -> Store:
    """An existing study, from its file or sweep folder. Its name may be left out if it is the only one."""
    if not (file := study_file(path)).is_file():
        raise StorageError(f"There is no study at {file}. Give a sweep folder or a study file.")
    with Store(file, "").transaction(read_only=True) as transaction:
        names = transaction.study_names()
    if study is None and len(names) != 1:
        raise ConfigError(f"{file} holds {len(names)} studies. Name one of: {', '.join(names)}.")
    require_known("study", study := names[0] if study is None else study, names)
    return Store(file, study)
