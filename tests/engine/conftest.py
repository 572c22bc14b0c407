import pytest
from hypothesis import HealthCheck, settings
from oracles import PLANS, forced

settings.register_profile(
    "ogive", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("ogive")


@pytest.fixture(params=PLANS)
def plan(request):
    """Run the test once with each way of finding ranks, whatever the size of its data."""
    with forced(request.param):
        yield request.param
