"""A variational Gaussian mixture on scikit-learn's wine data: a Hydra app with no Lightning, and two objectives.

python examples/mixture/fit.py       # fit once
python examples/mixture/fit.py -m    # trade fit against size; conf/mixture.yaml holds the search
"""

import hydra
from omegaconf import DictConfig
from sklearn.datasets import load_wine
from sklearn.mixture import BayesianGaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler


@hydra.main(config_path="../../conf", config_name="mixture", version_base="1.3")
def main(config: DictConfig) -> dict[str, float]:
    train, test = train_test_split(load_wine().data, test_size=0.3, random_state=0)
    scaler = StandardScaler().fit(train)
    mixture = BayesianGaussianMixture(**config.mixture).fit(scaler.transform(train))
    metrics = {
        "log_likelihood": mixture.score(scaler.transform(test)),
        "stored_numbers": mixture.weights_.size + mixture.means_.size + mixture.covariances_.size,
    }
    print(metrics)
    return metrics


if __name__ == "__main__":
    main()
