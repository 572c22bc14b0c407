"""The CPU's tests of conditionals, on a GPU."""

import pytest
import test_conditionals
import test_where
from operator_fixtures import _through_gpu  # noqa: F401

pytestmark = pytest.mark.usefixtures("_through_gpu")

test_array_conditions = test_where.test_an_array_condition_needs_both_branches_whole
test_branches_run_on_their_samples = test_where.test_a_branch_runs_only_on_its_samples
test_guards = test_where.test_a_condition_guards_against_errors
test_eager_samples = test_where.test_whole_samples_are_chosen_eagerly
test_structures = test_conditionals.test_structures_objects_and_partials
test_broken_files = test_conditionals.test_a_broken_file_matters_only_in_a_branch_that_reads_it


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_random_programs(seed, tmp_path):
    test_conditionals.test_random_programs_give_what_python_gives_for_each_sample(seed, tmp_path)
