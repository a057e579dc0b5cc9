"""The confidence bound (Srinivas et al., 2010), as an optimistic improvement so that batches and constraints apply."""

from torch import Tensor

from torchbo.acquisition.qei import Improvement

DEVIATIONS = 2.0
SOFTNESS = 0.01


class ConfidenceBound(Improvement):
    diminishing = False

    def log_utility(self, lead: Tensor, deviation: Tensor) -> Tensor:
        """Rises with the bound everywhere, and is its logarithm where the bound beats the best."""
        return ((lead + DEVIATIONS * deviation) / SOFTNESS).asinh()
