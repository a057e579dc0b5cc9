"""Checks on the files that commands write, made before any work is done."""

from pathlib import Path

from torchbo.errors import ConfigError


def require_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise ConfigError(f"Cannot write {path}: there is no folder {path.parent}.")


def require_new(path: Path, remedy: str) -> None:
    """A sheet that is there may hold results that exist nowhere else."""
    require_folder(path)
    if path.exists():
        raise ConfigError(f"{path} exists already. {remedy}")
