"""A Lightning network that reads scikit-learn's 8x8 digits. It is an ordinary Hydra app, with no torchbo in it.

python examples/digits/train.py       # train once
python examples/digits/train.py -m    # tune it; conf/digits.yaml holds the search
"""

import hydra
import lightning
import torch
from omegaconf import DictConfig
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh}


class Classifier(lightning.LightningModule):
    def __init__(self, layers: int, units: int, activation: str, dropout: float, lr: float) -> None:
        super().__init__()
        self.lr = lr
        self.network = nn.Sequential()
        for inputs in [64] + [units] * (layers - 1):
            self.network += nn.Sequential(nn.Linear(inputs, units), ACTIVATIONS[activation](), nn.Dropout(dropout))
        self.network.append(nn.Linear(units, 10))

    def training_step(self, batch: list[Tensor], index: int) -> Tensor:
        images, labels = batch
        return nn.functional.cross_entropy(self.network(images), labels)

    def validation_step(self, batch: list[Tensor], index: int) -> None:
        images, labels = batch
        logits = self.network(images)
        self.log("val_loss", nn.functional.cross_entropy(logits, labels))
        self.log("val_error", (logits.argmax(-1) != labels).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.lr)


def loaders(batch_size: int) -> tuple[DataLoader, DataLoader]:
    pixels, digits = load_digits(return_X_y=True)
    data = TensorDataset(torch.tensor(pixels, dtype=torch.float32) / 16, torch.tensor(digits))
    train, validation = train_test_split(range(len(data)), test_size=0.3, stratify=digits, random_state=0)
    return (
        DataLoader(TensorDataset(*data[train]), batch_size, shuffle=True),
        DataLoader(TensorDataset(*data[validation]), len(validation)),
    )


@hydra.main(config_path="../../conf", config_name="digits", version_base="1.3")
def main(config: DictConfig) -> None:
    lightning.seed_everything(config.seed, verbose=False)
    # So small a network gains nothing from more, and a run then gives the same sums alone as in a sweep.
    torch.set_num_threads(1)
    trainer = lightning.Trainer(**config.trainer)
    trainer.fit(Classifier(**config.model), *loaders(config.batch_size))
    print(*(f"{name}={value:.6g}" for name, value in trainer.callback_metrics.items()))


if __name__ == "__main__":
    main()
