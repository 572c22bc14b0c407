"""The CPU's tests of statistics, on a GPU."""

import pytest
import test_axes
import test_gradients
import test_hard_cases
import test_histogram
import test_inputs
import test_layouts
import test_meter
import test_meter_failures
import test_meter_state
import test_moments
import test_order_statistics
import test_streams
from operator_fixtures import adopt
from statistics_fixtures import _measured_on_gpu, fewer_examples, plan  # noqa: F401

pytestmark = pytest.mark.usefixtures("_measured_on_gpu")

adopt(
    globals(),
    test_moments,
    hardware="long_bytes_are_summed_exactly threads_never_change_a_bit "
    "every_narrow_float_is_decoded",
)
adopt(
    globals(),
    test_order_statistics,
    hardware="long_arrays_of_awkward_distributions counts_past_32_bits luck_changes_no_answer",
    left_out="a_bracket_past_its_memory_falls_to_narrow",
)
adopt(globals(), test_axes, hardware="large_arrays_along_each_axis every_length_on_both_axes")
adopt(globals(), test_layouts, hardware="large_layouts_in_groups")
adopt(globals(), test_gradients, hardware="arrays_of_many_boxes")
adopt(globals(), test_hard_cases, hardware="past_float32s_whole_numbers long_float32_columns")
adopt(globals(), test_histogram)
adopt(globals(), test_inputs)
adopt(globals(), test_meter)
adopt(globals(), test_meter_state)
adopt(globals(), test_meter_failures)
adopt(globals(), test_streams)
fewer_examples(globals(), 25)
