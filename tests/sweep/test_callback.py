"""When the Lightning callback reports, and when it says that a fit was cut short."""

import lightning.pytorch as pl
import pytest
import torch
from torch.utils.data import DataLoader

from torchbo.trial_folder import ENVIRONMENT_VARIABLE, TrialFolder

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, index):
        self.log("train", float(self.current_epoch), on_step=False, on_epoch=True)
        return self.layer(batch).square().mean()

    def validation_step(self, batch, index):
        self.log("val", float(self.current_epoch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = TrialFolder(tmp_path / "0")
    folder.create(0, [], rungs=[1000])
    folder.begin()
    monkeypatch.setenv(ENVIRONMENT_VARIABLE, str(folder.path))
    return folder


def fit(validated=True, **options):
    data, model = DataLoader(torch.ones(4, 1)), Model()
    trainer = pl.Trainer(**{"max_epochs": 2, "accelerator": "cpu"} | QUIET | options)
    trainer.fit(model, data, data if validated else None)
    trainer.validate(model, data, verbose=False)


def steps(folder):
    return [step for step, _ in folder.progress()[0]]


def test_each_epoch_reports_its_own_metrics_and_a_second_fit_counts_on(folder):
    fit()
    assert folder.progress()[0] == [[1, {"val": 0, "train": 0}], [2, {"val": 1, "train": 1}]]
    fit()
    assert steps(folder) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"validated": False}, [1, 2]),
        ({"limit_val_batches": 0}, [1, 2]),
        ({"val_check_interval": 0.5}, [0.5, 1, 1.5, 2]),
        ({"check_val_every_n_epoch": 2, "max_epochs": 5}, [2, 4]),
    ],
)
def test_steps_are_epochs_finished(folder, options, expected):
    fit(**options)
    assert steps(folder) == expected
    assert not folder.cut_short


@pytest.mark.parametrize(
    ("options", "expected", "cut_short"),
    [
        ({}, [1], True),
        ({"max_epochs": 1}, [1], False),
        ({"max_epochs": 1, "val_check_interval": 0.5}, [0.5], True),
        ({"max_epochs": -1, "max_steps": 4}, [1], False),
        ({"min_epochs": 2}, [1, 2], False),
        ({"min_epochs": 2, "max_epochs": 3}, [1, 2], True),
    ],
)
def test_a_mark_cuts_a_fit_short_only_if_some_of_it_was_left(folder, options, expected, cut_short):
    folder.answer(0, stop=True)
    fit(**options)
    assert (steps(folder), folder.cut_short) == (expected, cut_short)


def test_a_requeued_trial_begins_its_curve_again_with_no_mark(folder):
    folder.answer(0, stop=True)
    fit()
    folder.begin()
    fit()
    assert [entry and entry[0] for entry in folder.progress()[0]] == [1, None, 1, 2]
    assert not folder.cut_short
