"""DALI's recorded outputs for random examples of the operators, on a GPU."""

import pytest
from operator_examples import RECORDED, assert_agree, in_graph, recorded
from operator_fixtures import _through_gpu  # noqa: F401

pytestmark = pytest.mark.usefixtures("_through_gpu")


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.parametrize(
    "cases",
    [slice(2), pytest.param(slice(2, None), marks=pytest.mark.hardware)],
    ids=["first", "rest"],
)
def test_in_a_graph(name, cases):
    for call, expected in recorded(name)[cases]:
        assert_agree(call, in_graph(name, call), expected)
