"""An analytical MODEL of an accelerator for a perceptron. It is not a simulator, and nothing here was measured.

The constants are round numbers of a plausible size, chosen to show the trade-offs. To use a real simulator, write a
function with the arguments and the result of `estimate`, and name it as `hardware._target_` in the config.

The chip keeps its weights in `partition` memory banks, each of which gives one 16-bit word a cycle, and has `unroll`
multiply-accumulate lanes. Whichever of the two is slower sets the pace.
"""

import itertools
import math

WORD_BITS = 16
ACTIVATION_CYCLES = {"relu": 1, "tanh": 4, "gelu": 6}  # per unit; the last two use a table in each lane


def estimate(sizes: list[int], activation: str, bits: int, partition: int, unroll: int) -> dict[str, float]:
    """The time of one prediction, the area and the power. `sizes` are the layers' widths, from input to output."""
    weights = [inputs * outputs for inputs, outputs in itertools.pairwise(sizes)]
    per_cycle = min(unroll, partition * (WORD_BITS // bits))
    cycles = sum(math.ceil(count / per_cycle) + 4 + math.log2(unroll) for count in weights)  # with the adder tree
    cycles += sum(math.ceil(units / unroll) for units in sizes[1:-1]) * ACTIVATION_CYCLES[activation]
    time_ns = cycles * (0.8 + 0.04 * bits + 0.05 * math.log2(partition))

    memory_mm2 = 1.2e-6 * sum(weights) * bits + 0.004 * partition
    lanes_mm2 = unroll * (3e-5 * bits**2 + 5e-4 + 1e-4 * bits * (activation != "relu"))
    area_mm2 = memory_mm2 + lanes_mm2

    read_pj = 0.1 * bits * (1 + math.sqrt(sum(weights) * bits / partition) / 500)  # larger banks have longer wires
    energy_pj = sum(weights) * (read_pj + 0.01 * bits**2)
    leakage_mw = 15 * area_mm2
    return {"time_us": time_ns / 1000, "area_mm2": area_mm2, "power_mw": energy_pj / time_ns + leakage_mw}
