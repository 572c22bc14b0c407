import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from oracles import PLANS, forced

settings.register_profile(
    "ogive", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("ogive")

RARE = {"int8", "uint16", "int32", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each dtype takes half a minute to compile, so sweeps of all leave some to `test-dtypes`."""
    for item in items:
        dtype = getattr(item, "callspec", None) and item.callspec.params.get("dtype")
        if isinstance(dtype, np.dtype) and dtype.name in RARE and item.path.parent.name == "engine":
            item.add_marker("rare")


@pytest.fixture(params=PLANS)
def plan(request):
    """Run the test once with each way of finding ranks, whatever the size of its data."""
    with forced(request.param):
        yield request.param
