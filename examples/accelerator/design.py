"""Designs a network together with its accelerator: least error and time, under limits on area and power.

python examples/accelerator/design.py -m                              # every trial measures everything
python examples/accelerator/design.py -m -cn accelerator_decoupled    # each trains, or estimates the hardware
"""

import hydra
import lightning
import torch
from network import Quantised, loaders
from omegaconf import DictConfig

PIXELS, DIGITS = 64, 10


@hydra.main(config_path="../../conf", config_name="accelerator", version_base="1.3")
def main(config: DictConfig) -> dict[str, float]:
    design = {
        "sizes": [PIXELS, *[config.units] * config.layers, DIGITS],
        "activation": config.activation,
        "bits": config.bits,
    }
    metrics = {}
    if config.measure in ("all", "hardware"):
        metrics |= hydra.utils.call(config.hardware, **design, _convert_="all")
    if config.measure in ("all", "training"):
        lightning.seed_everything(config.seed, verbose=False)
        torch.set_num_threads(1)
        trainer = lightning.Trainer(**config.trainer)
        trainer.fit(Quantised(**design, lr=config.lr), *loaders())
        metrics["error"] = trainer.callback_metrics["error"].item()
    print(*(f"{name}={value:.6g}" for name, value in metrics.items()))
    return metrics


if __name__ == "__main__":
    main()
