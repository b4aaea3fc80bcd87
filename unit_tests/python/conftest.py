import thrift  # noqa: F401

# isort: split
import gc

import pytest
import ropewalk
import torch

HAS_GPU = torch.cuda.is_available() and "CUDA" in ropewalk.kokkos_configuration
NEEDS_GPU = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU and a CUDA Kokkos")


def pytest_collection_finish():
    """What is imported stays, so no collection needs to visit it."""
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    """Makes each device the default in turn."""
    torch.manual_seed(0)
    with torch.device(request.param):
        yield request.param


@pytest.fixture(params=[pytest.param("cuda", marks=NEEDS_GPU)])
def gpu(request):
    with torch.device(request.param):
        yield
