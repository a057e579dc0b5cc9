"""A perceptron for scikit-learn's digits, trained with its weights and activations quantised."""

import itertools

import lightning
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "gelu": nn.functional.gelu}


def quantise(values: Tensor, bits: int) -> Tensor:
    """Rounds to signed integers of this width, with one scale a row. Gradients pass straight through."""
    step = values.detach().abs().amax(-1, keepdim=True).clamp_min(1e-8) / (2 ** (bits - 1) - 1)
    return values + ((values / step).round() * step - values).detach()


class Quantised(lightning.LightningModule):
    def __init__(self, sizes: list[int], activation: str, bits: int, lr: float) -> None:
        super().__init__()
        self.activation, self.bits, self.lr = ACTIVATIONS[activation], bits, lr
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))

    def forward(self, values: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            values = quantise(self.activation(values) if depth else values, self.bits)
            values = nn.functional.linear(values, quantise(layer.weight, self.bits), layer.bias)
        return values

    def training_step(self, batch: list[Tensor], index: int) -> Tensor:
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch: list[Tensor], index: int) -> None:
        self.log("error", (self(batch[0]).argmax(-1) != batch[1]).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.lr)


def loaders() -> tuple[DataLoader, DataLoader]:
    pixels, digits = load_digits(return_X_y=True)
    data = TensorDataset(torch.tensor(pixels, dtype=torch.float32) / 16, torch.tensor(digits))
    train, validation = train_test_split(range(len(data)), test_size=0.4, stratify=digits, random_state=0)
    return DataLoader(TensorDataset(*data[train]), 64, True), DataLoader(TensorDataset(*data[validation]), len(data))
