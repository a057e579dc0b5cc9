"""Probability of improvement (Kushner, 1964)."""

import torch
from torch import Tensor

from torchbo.acquisition.qei import Improvement

MARGIN = 0.1  # in deviations of the warped results; with none, the search takes ever smaller steps


class ProbabilityOfImprovement(Improvement):
    diminishing = False

    def log_utility(self, lead: Tensor, deviation: Tensor) -> Tensor:
        return torch.special.log_ndtr((lead - MARGIN) / deviation)
