"""Where the surrogate runs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from torchbo.errors import ConfigError

# Results below which `auto` stays on the CPU: a proposal there is bound by call overhead, which CUDA only adds to.
AUTO_CUDA_RESULTS = 500
# Results below which more threads gain nothing, and lose much when trials keep the other cores busy.
THREADED_RESULTS = 500


def most_exact_results(device: str, boxes: int) -> int:
    """Past this many results the GP is sparse. Time and memory grow with the boxes, so they share the allowance."""
    return max(600, int((1_200 if device == "cpu" else 20_000) / boxes**0.5))


def check_device(device: object) -> str:
    """The device's name, if it can be used. Loads torch only to look for a GPU that was asked for."""
    name = str(device)
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)):
        raise ConfigError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N; the surrogate needs float64.")
    if name.startswith("cuda"):
        import torch

        if (count := torch.cuda.device_count()) <= int(match[1] or 0):
            raise ConfigError(f"device={name}, but PyTorch sees {count or 'no'} GPU(s) here. Use device=auto or cpu.")
    return name


def choose_device(device: str, results: int) -> str:
    if device != "auto":
        return device
    import torch

    return "cuda" if results >= AUTO_CUDA_RESULTS and torch.cuda.is_available() else "cpu"


@contextmanager
def threads_for(results: int) -> Iterator[None]:
    """Sets torch up for a proposal, whatever mode the caller's training code has left it in."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(threads if results >= THREADED_RESULTS else 1)
    try:
        with torch.inference_mode(False):
            yield
    finally:
        torch.set_num_threads(threads)
