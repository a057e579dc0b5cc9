"""Divides GPUs among local slots, through CUDA_VISIBLE_DEVICES and without touching CUDA."""

import os
import shutil
import subprocess
from collections.abc import Sequence

from torchbo.errors import ConfigError


def usable_gpus(requested: Sequence[str] | None) -> list[str]:
    inherited = os.environ.get("CUDA_VISIBLE_DEVICES")
    if inherited is None:
        return _installed() if requested is None else list(requested)
    visible = []
    for name in map(str.strip, inherited.split(",")):
        # CUDA ignores everything from the first invalid entry on, and "-1" is the usual way to hide all GPUs.
        if not (name.isdigit() or name.startswith(("GPU-", "MIG-"))):
            break
        visible.append(name)
    if requested is None:
        return visible
    if outside := [name for name in requested if name not in visible]:
        raise ConfigError(
            f"hydra.sweeper.gpus names GPU {', '.join(outside)}, but CUDA_VISIBLE_DEVICES={inherited!r}. "
            "Use the ids as that variable lists them, or leave gpus out to use them all."
        )
    return list(requested)


def _installed() -> list[str]:
    if shutil.which("nvidia-smi") is None:
        return []
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False).stdout
    return [str(index) for index in range(sum(line.startswith("GPU ") for line in listing.splitlines()))]


def shares(gpus: Sequence[str], slots: int) -> list[str]:
    """Each slot's CUDA_VISIBLE_DEVICES. All get equally many, since DDP's batch size depends on the count."""
    if not gpus:
        return [""] * slots
    if slots >= len(gpus):
        return [gpus[slot % len(gpus)] for slot in range(slots)]
    each = len(gpus) // slots
    return [",".join(gpus[slot * each : (slot + 1) * each]) for slot in range(slots)]
