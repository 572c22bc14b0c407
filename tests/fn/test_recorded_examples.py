"""The operators agree with DALI's recorded outputs for random examples, however they are called."""

import sys

import numpy as np
import pytest
import specimens
from operator_examples import RECORDED, as_dali_program, assert_agree, at_once, in_graph, recorded

import ogive as og
from ogive.compat import dali

each_operator = pytest.mark.parametrize("name", RECORDED)


@each_operator
def test_at_once(name):
    for call, expected in recorded(name):
        assert_agree(call, at_once(name, call) or in_graph(name, call), expected)


@each_operator
def test_in_a_graph(name):
    for call, expected in recorded(name):
        assert_agree(call, in_graph(name, call), expected)


@each_operator
def test_as_a_dali_program(name):
    for call, expected in recorded(name):
        assert_agree(call, as_dali_program(dali, name, call), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@each_operator
def test_with_other_strides_beside_unreadable_pages(name):
    rng = np.random.default_rng(0)

    def moved(batch):
        steps = (*(slice(None, None, rng.choice([1, -1])) for _ in range(batch.ndim)), ...)
        order = rng.choice(["C", "F"])
        samples = [np.array(x[steps], order=order)[steps] for x in batch]
        return og.Batch([specimens.guarded(x, rng.random() < 0.5) for x in samples], batch.layout)

    for call, expected in recorded(name)[:3]:
        call = call.mapped(moved)
        assert_agree(call, at_once(name, call) or in_graph(name, call), expected)
