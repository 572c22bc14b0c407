"""The CPU's tests of lookups, colour and pasting, on a GPU."""

import pytest
import test_byte_lookups
import test_colour_and_pasting
from operator_fixtures import _through_gpu  # noqa: F401
from sharing import adopt

pytestmark = pytest.mark.usefixtures("_through_gpu")

adopt(globals(), test_byte_lookups)
adopt(
    globals(),
    test_colour_and_pasting,
    hardware="a_canvas_that_passes_the_caches resize_crop_mirror_equals_its_three_steps "
    "tensor_resize_takes_any_axes an_empty_sample_changes_no_other",
    left_out="later_draws_compile_nothing",
)
