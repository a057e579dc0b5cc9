"""Where a GPU overtakes the CPU, what it costs to start, and how much of each device's float64 rate a proposal uses.

    python benchmarks/crossover.py

Each time is the median of three cold batches. Only matrix products count as work. Without CUDA, the CPU alone is run.
"""

import statistics
import time

import torch
from everything import filled
from torch.utils.flop_counter import FlopCounterMode

CASES = [  # results, batch, and the study
    *((results, q, {}) for results in (200, 1_000, 5_000, 20_000) for q in (1, 32)),
    (1_000, 32, {"m": 2}),
    (1_000, 8, {"m": 2, "acquisition": "pesmoc"}),
    (200, 8, {"m": 2, "strategy": "epal", "space": "pool"}),
    (1_000, 32, {"strategy": "walsh", "space": "40 bits"}),
]


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def peak_rate(device):
    """In GFLOP/s. Reading the result waits for a GPU."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.rand(size, size, dtype=torch.float64, device=device)
    return 2 * size**3 / min(seconds(lambda: (matrix @ matrix)[0, 0].item()) for _ in range(4)) / 1e9


def measure(device, rate, results, q, options):
    torch.cuda.empty_cache()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    taken = statistics.median(seconds(filled(results, device=device, **options).ask, q) for _ in range(3))
    memory = f", {torch.cuda.max_memory_reserved() / 2**20:,.0f} MB" if device == "cuda" else ""
    study = filled(results, device=device, **options)
    with FlopCounterMode(display=False) as counter:
        study.ask(q)
    work = counter.get_total_flops() / 1e9
    return f"{taken:.2f} s, {work:,.1f} GFLOP, {work / taken / rate:.0%}{memory}"


def main():
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    rates = {}
    for device in devices:
        first, second = (seconds(filled(20, device=device).ask, 2) for _ in range(2))
        if device == "cuda":
            free, total = torch.cuda.mem_get_info()
            print(f"{torch.cuda.get_device_name()} has {(total - free) / 2**20:,.0f} MB in use once started.")
        rates[device] = peak_rate(device)
        print(f"{device}: starts in {first - second:.2f} s, and multiplies at {rates[device]:,.0f} GFLOP/s.")
    print("| Results | Batch | Study |", " | ".join(devices), "|")
    for results, q, options in CASES:
        cells = [measure(device, rates[device], results, q, options) for device in devices]
        print(f"| {results:,} | {q} | {options or 'qei'} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
