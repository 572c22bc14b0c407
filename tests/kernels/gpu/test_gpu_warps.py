"""The CPU's tests of the warps, on a GPU."""

import pytest
import test_warps
from operator_fixtures import _through_gpu  # noqa: F401
from sharing import adopt

pytestmark = pytest.mark.usefixtures("_through_gpu")

adopt(
    globals(),
    test_warps,
    hardware="affine_in_any_memory shifted_rows a_long_image_is_placed_precisely thin_images "
    "a_large_image_is_cut_into_jobs_without_seams wild_positions_read_only_the_image volumes "
    "neither_strides_nor_the_rest_of_the_batch_change_a_bit",
    left_out="a_warp_shares_a_pass_with_its_neighbours",
)
