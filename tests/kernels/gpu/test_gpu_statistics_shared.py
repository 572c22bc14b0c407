"""The CPU's tests of statistics, on a GPU. Only the quicker ones are interpreted."""

import pytest
import test_axes
import test_gradients
import test_hard_cases
import test_histogram
import test_inputs
import test_layouts
import test_meter
import test_meter_failures
import test_meter_groups
import test_meter_state
import test_moments
import test_order_statistics
import test_streams
from sharing import adopt
from statistics_fixtures import _measured_on_gpu, fewer_examples, plan  # noqa: F401

pytestmark = pytest.mark.usefixtures("_measured_on_gpu")

adopt(
    globals(),
    test_moments,
    hardware="""every_dtype_along_runs_and_across_columns every_narrow_float_is_decoded
    constant_data_has_no_deviation long_bytes_are_summed_exactly threads_never_change_a_bit
    one_outlier_anywhere""",
)
adopt(
    globals(),
    test_order_statistics,
    hardware="""every_dtype_and_plan ranks_are_numpys long_arrays_of_awkward_distributions
    counts_past_32_bits luck_changes_no_answer a_float64_median_is_numpys_bit_for_bit""",
    left_out="a_bracket_past_its_memory_falls_to_narrow",
)
adopt(
    globals(),
    test_axes,
    hardware="large_arrays_along_each_axis every_length_on_both_axes short_slices_of_every_dtype",
)
adopt(globals(), test_layouts, hardware="large_layouts_in_groups filters_in_every_dtype")
adopt(
    globals(),
    test_gradients,
    hardware="arrays_of_many_boxes gradcheck close_levels_share_their_neighbours",
)
adopt(globals(), test_hard_cases, hardware="past_float32s_whole_numbers long_float32_columns")
adopt(globals(), test_histogram, hardware="counts_are_exact_in_every_dtype")
adopt(globals(), test_inputs, hardware="thousands_of_small_arrays with_axis_a_list_is_its_stack")
adopt(
    globals(),
    test_meter,
    hardware="""channels_masks_and_nodata long_runs_of_narrow_data tails_of_awkward_streams
    more_retained_slices_than_memory_takes_at_once long_batches_of_one_shape
    moments_of_many_merges threads_and_looking_change_no_bit memory_does_not_grow hard_cases
    threads_may_share_a_meter""",
)
adopt(
    globals(),
    test_meter_groups,
    hardware="""groups_may_arrive_in_any_batch weights threads_change_no_bit streams
    meters_with_other_groups_merge_and_meet_across_ranks""",
    left_out="lazy_batches_are_read_in_parts weights_and_labels_spill_with_their_values",
)
adopt(globals(), test_meter_state)
adopt(globals(), test_meter_failures)
adopt(globals(), test_streams, left_out="how_often_a_stream_is_read")
fewer_examples(globals(), 25)
