"""The CPU's tests of indexing, reshaping and joining, on a GPU."""

import pytest
import test_shapes
from operator_fixtures import _through_gpu  # noqa: F401
from sharing import adopt

pytestmark = pytest.mark.usefixtures("_through_gpu")

adopt(
    globals(),
    test_shapes,
    hardware="every_slice_of_a_short_axis pieces_of_every_width joins_of_several_jobs "
    "random_indices",
    left_out="shapes_need_no_values views_of_a_result_add_no_stage bad_calls "
    "more_inputs_compile_no_more_kernels",
)


@pytest.fixture
def _either_way():
    """No batch on a GPU counts as small, so one run is enough."""
