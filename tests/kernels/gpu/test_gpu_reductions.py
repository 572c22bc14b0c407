"""The CPU's tests of the reductions and of `equalize`, on a GPU."""

import pytest
import test_equalize
import test_reductions
from operator_fixtures import _through_gpu  # noqa: F401
from sharing import INTERPRETED, adopt

pytestmark = pytest.mark.usefixtures("_through_gpu")


@pytest.fixture(autouse=True)
def _few_extents(monkeypatch):
    """Give the interpreter only a short sample, one of several parts and an empty one."""
    if INTERPRETED:
        monkeypatch.setattr(test_reductions, "EXTENTS", [(9, 3, 3), (1, 600, 7), (0, 4, 4)])


adopt(
    globals(),
    test_reductions,
    hardware="sums_outgrow_32_bits a_sample_that_threads_share axes_need_not_be_neighbours",
    left_out="reads_stay_inside_the_inputs reductions_share_a_pass_with_their_input",
)
adopt(globals(), test_equalize, left_out="counting_and_mapping_share_a_pass_with_the_input")
