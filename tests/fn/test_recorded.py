"""The operators agree with the recorded outputs of DALI, at once and in a graph."""

import operator
from functools import reduce

import numpy as np
import pytest
from recordings import CASES, label, samples

import ogive as og
from ogive import fn

# These have tests of their own.
APART = {"readers.file", "audio_resample", "decoders.audio"}
OWN = [case for case in CASES if case["op"] not in APART]
# DALI looks these filters up in tables.
FILTER_TOLERANCE = {"cubic": 1e-3, "lanczos3": 1e-3, "gaussian": 2e-2}
EXACT = {"crop", "slice", "erase", "flip", "transpose", "pad", "cast", "lookup_table"}
pytestmark = pytest.mark.filterwarnings("ignore:mel_filter_bank")


def call(case, inputs, per_sample):
    arguments = case["kwargs"] | per_sample
    if case["op"] != "arithmetic":
        return reduce(getattr, case["op"].split("."), fn)(*inputs, **arguments)
    left, right = ([arguments[k]] if k in arguments else [] for k in ("left_scalar", "scalar"))
    function = getattr(fn.math, arguments["expr"], None) or getattr(operator, arguments["expr"])
    return function(*left, *inputs, *right)


def batches(case):
    inputs = [
        og.Batch(samples(case, f"in{i}"), "" if i else case["input_layout"])
        for i in range(case["num_inputs"])
    ]
    per_sample = {
        name: og.Batch([np.array(value, given["dtype"]) for value in given["values"]])
        for name, given in case["per_sample"].items()
    }
    return inputs, per_sample


def at_once(case):
    result = call(case, *batches(case))
    return result if isinstance(result, og.Batch) else og.Batch([result])


def in_graph(case):
    def fed(batch):
        return fn.external_source([batch], layout=batch.layout, dtype=batch.dtype, ndim=batch.ndim)

    @og.pipeline_def(batch_size=case["batch_size"])
    def graph(inputs, per_sample):
        return call(case, list(map(fed, inputs)), {k: fed(v) for k, v in per_sample.items()})

    return graph(*batches(case)).run()[0]


def assert_close(case, found, expected):
    if case["compare"] == "distribution":
        if expected.size > 1000:
            spread = expected.std()
            assert abs(found.mean() - expected.mean()) < 0.15 * spread
            assert abs(found.std() - spread) < 0.1 * spread
    elif case["id"] == "float32_to_bool":
        assert np.array_equal(found, samples(case, "in0")[0] != 0)
    elif case["id"] == "float32_to_float16":  # DALI's ties go away from zero.
        with np.errstate(over="ignore"):
            assert np.array_equal(found, samples(case, "in0")[0].astype("f2"), equal_nan=True)
        np.testing.assert_allclose(found, expected, rtol=2**-10)
    elif case["id"] == "two_channels":  # DALI lets them leak into each other.
        for channel, own in zip(samples(case, "in0")[0].T, found.T, strict=True):
            assert np.array_equal(own, call(case, [channel], {}))
    elif case["op"] in EXACT or expected.dtype == bool:
        np.testing.assert_array_equal(found, expected)
    elif expected.dtype.kind == "f":
        share = FILTER_TOLERANCE.get(case["kwargs"].get("interp_type"), 1e-5)
        share = 2**-10 if expected.dtype == np.float16 else share
        peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(found, expected, rtol=0, atol=share * peak)
    else:
        slack = case["op"] != "arithmetic"
        assert np.abs(found.astype(int) - expected).max(initial=0) <= slack


@pytest.mark.parametrize("run", [at_once, in_graph])
@pytest.mark.parametrize("case", [case for case in OWN if not case["error"]], ids=label)
def test_result(case, run):
    found, expected = run(case), samples(case, "out")
    assert found.dtype == expected[0].dtype
    if run is in_graph or case["num_inputs"]:
        assert found.layout == case["output_layout"]
        assert found.shapes == [sample.shape for sample in expected]
    for own, recorded in zip(found, expected, strict=False):
        assert_close(case, own, recorded)


@pytest.mark.parametrize("run", [at_once, in_graph])
@pytest.mark.parametrize(
    "case", [case for case in OWN if case["error"] and not case.get("may_accept")], ids=label
)
def test_error(case, run):
    with pytest.raises(og.OgiveError) as raised:
        run(case)
    assert str(raised.value).startswith(case["kwargs"].get("expr", case["op"]) + ": ")
    if "Slice can't" in case["error"]["message"]:
        assert "Slice can't be placed out of bounds with current policy." in str(raised.value)
