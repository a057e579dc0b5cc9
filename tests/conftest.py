import pytest


def _devices():
    import torch

    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", _devices(), indirect=True)


@pytest.fixture
def device(request):
    """Each device at hand. Tensors made without naming a device land on `meta`, and fail when they are used."""
    import torch

    with torch.device("meta"):
        yield request.param
