"""The CPU's tests of torchvision's colour, blur and erasing transforms, on a GPU."""

import pytest
import test_torchvision_jitter
from operator_fixtures import _through_gpu  # noqa: F401
from sharing import adopt

pytestmark = pytest.mark.usefixtures("_through_gpu")

adopt(
    globals(),
    test_torchvision_jitter,
    hardware="the_share_of_changed_samples blur_draws_one_sigma_for_both_axes "
    "erasing_fills_one_rectangle all_orders_and_other_forms_match_torchvision",
    left_out="later_batches_compile_nothing_and_threads_change_no_bit "
    "wrong_arguments_are_refused jitter_draws_all_orders_and_uniform_amounts",
)
