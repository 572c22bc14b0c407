"""The CPU's tests of operators, on a GPU."""

import pytest
import test_distributions
import test_formulas
import test_fusion
import test_recorded
import test_spectral
from operator_fixtures import _through_gpu  # noqa: F401
from sharing import adopt

pytestmark = [pytest.mark.usefixtures("_through_gpu"), test_spectral.pytestmark]

adopt(globals(), test_recorded)
adopt(
    globals(),
    test_formulas,
    hardware="outputs_that_pass_the_caches samples_of_several_jobs resizes_of_several_strips "
    "nearest_cells_at_exact_borders",
)
adopt(
    globals(),
    test_fusion,
    left_out="reads_stay_inside_the_inputs oldest_processor "
    "an_eager_result_keeps_an_unusual_layout",
)
adopt(globals(), test_distributions, hardware="uniform windows windows_in_a_strip")
adopt(
    globals(),
    test_spectral,
    left_out="a_long_clip_needs_no_spectrogram_in_memory "
    "features_are_one_stage_and_normalise_by_bin",
)
