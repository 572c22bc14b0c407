import gc
import signal

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from object_store import s3, s3_server  # noqa: F401
from oracles import PLANS, forced
from PIL import Image

settings.register_profile(
    "ogive", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("ogive")


def pytest_collection_finish():
    """Keep the imported libraries and the collected tests out of every garbage collection."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_is_heard():
    """A shell makes background jobs ignore SIGINT, and children would inherit that from us."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(params=PLANS)
def plan(request):
    """Run the test once with each way of finding ranks, whatever the size of its data."""
    with forced(request.param):
        yield request.param


@pytest.fixture
def photos(tmp_path):
    """A folder of 23 small JPEGs and PNGs in three classes."""
    rng = np.random.default_rng(0)
    for i in range(23):
        path = tmp_path / "photos" / f"class {i % 3}" / f"é{i:02}.{'png' if i % 5 == 0 else 'JPG'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (20 + i, 40 - i, 3), np.uint8)).save(path)
    return tmp_path / "photos"
