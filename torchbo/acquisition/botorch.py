"""Our acquisitions as BoTorch's, for its optimisers."""

import numpy as np
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor

from torchbo.acquisition import ACQUISITIONS
from torchbo.acquisition.batch import build_acquisition
from torchbo.errors import require_known
from torchbo.surrogates.model import Surrogate, snap_discrete


class TorchboAcquisition(AcquisitionFunction):
    """Scores one more point given `X_pending`, so `optimize_acqf(..., sequential=True)` builds batches with it."""

    def __init__(self, model: Surrogate, name: str = "qei", seed: int = 0) -> None:
        super().__init__(model)  # type: ignore[arg-type]
        require_known("acquisition", name, ACQUISITIONS)
        self._belief, self._name, self._seed = model.belief, name, seed
        self.set_X_pending(None)

    def set_X_pending(self, X_pending: Tensor | None = None) -> None:
        self.X_pending = X_pending  # type: ignore[assignment]
        self._score = build_acquisition(self._name, self._belief, np.random.default_rng(self._seed))
        if X_pending is not None:
            self._score.add(snap_discrete(self._belief.coding, X_pending.detach()))

    @t_batch_mode_transform(expected_q=1)  # type: ignore[arg-type]
    def forward(self, X: Tensor) -> Tensor:
        return self._score(snap_discrete(self._belief.coding, X.reshape(-1, X.shape[-1]))).view(X.shape[:-2])
