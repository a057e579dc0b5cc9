"""Classifies a pool of beam designs with ε-PAL, using a dropout network in the place of the Gaussian process.

python examples/pool/dropout_network.py
"""

import itertools

import numpy as np
import pandas
import torch
from torch import nn

import torchbo as tb


class DropoutNetwork:
    """Dropout stays on in prediction, and the spread of the outputs is the deviation (Gal and Ghahramani, 2016)."""

    def __init__(self, width: int = 64, dropout: float = 0.05, epochs: int = 150, draws: int = 32) -> None:
        self.width, self.dropout, self.epochs, self.draws = width, dropout, epochs, draws

    def fit(self, features: np.ndarray, targets: np.ndarray) -> None:
        inputs, outputs = torch.tensor(features).float(), torch.tensor(targets).float()
        with torch.random.fork_rng(devices=[]):  # seeded, so that a resumed study proposes the same
            torch.manual_seed(0)
            self.network = nn.Sequential(
                *(nn.Linear(inputs.shape[1], self.width), nn.SiLU(), nn.Dropout(self.dropout)),
                *(nn.Linear(self.width, self.width), nn.SiLU(), nn.Dropout(self.dropout)),
                nn.Linear(self.width, 1),
            )
            optimizer = torch.optim.Adam(self.network.parameters(), lr=0.01)
            for _ in range(self.epochs):
                optimizer.zero_grad()
                nn.functional.mse_loss(self.network(inputs)[:, 0], outputs).backward()
                optimizer.step()

    @torch.no_grad()
    def predict(self, features: np.ndarray, return_std: bool = True) -> tuple[np.ndarray, np.ndarray]:
        inputs = torch.tensor(features).float()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            draws = torch.stack([self.network(inputs)[:, 0] for _ in range(self.draws)])
        return draws.mean(0).numpy(), draws.std(0).numpy()


def measure(width: float, height: float, wall: float) -> dict[str, float]:
    """A hollow steel cantilever, 1 m long with 1 kN at its tip. Sizes are in millimetres."""
    inner_width, inner_height = width - 2 * wall, height - 2 * wall
    inertia = (width * height**3 - inner_width * inner_height**3) / 12
    return {
        "mass_kg": 7.85e-3 * (width * height - inner_width * inner_height),
        "deflection_mm": 1e3 * 1e3**3 / (3 * 210e3 * inertia),
    }


def main() -> None:
    sizes = itertools.product(range(20, 101, 10), range(20, 101, 10), [1.5, 2, 3, 4, 5, 6, 8])
    pool = pandas.DataFrame(sizes, columns=["width", "height", "wall"])
    study = tb.Study(
        pool=pool,
        objectives={"mass_kg": "minimize", "deflection_mm": "minimize"},
        strategy={"name": "epal", "regressor": DropoutNetwork()},
        seed=0,
    )
    while trials := study.ask(8):
        for trial in trials:
            study.tell(trial, measure(**trial.params))
    designs = study.classify()
    print(f"Measured {len(study.trials)} of {len(pool)} designs.")
    print(designs[designs.label == "pareto"].sort_values("mass_kg_low").round(2).to_string(index=False))


if __name__ == "__main__":
    main()
