"""Random examples of each operator agree with DALI itself. Run it with `make test-peers`."""

import os

import numpy as np
import pytest
from nvidia import dali
from operator_examples import as_dali_program, assert_agree, at_once, drawers

from ogive.compat import dali as stand_in

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
ROUNDS = int(os.environ.get("ROUNDS", 30))


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", drawers())
def test_agrees(name, seed):
    call = drawers()[name](np.random.default_rng(seed))
    expected = as_dali_program(dali, name, call)
    assert_agree(call, at_once(name, call) or expected, expected)
    assert_agree(call, as_dali_program(stand_in, name, call), expected)
