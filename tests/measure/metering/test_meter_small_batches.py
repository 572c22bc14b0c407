"""The shortcut for small NumPy batches changes nothing but the time."""

import ml_dtypes
import numpy as np
import pytest
from oracles import noise

import ogive as og
from ogive.inputs import batch_buffer
from ogive.measure.metering.reducer import StreamingReducer


def plain(shape, dtype="f4"):
    return [(x, {}) for x in noise(dtype, (150, *shape), kind="normal")]


def interrupted_by(batch, **given):
    return [*plain((40,))[:9], (batch, given), *plain((40,))]


ONES = np.ones(40, "f4")
BFLOAT16 = plain((40,), ml_dtypes.bfloat16)
STREAMS = {
    "one slice": ({}, plain((40,))),
    "numbers": ({}, [(np.array(x), {}) for x, _ in plain(())]),
    "interleaved": ({"per": 1}, plain((20, 3))),
    "a middle axis": ({"per": 1}, plain((4, 3, 5))),
    "a mask": ({}, interrupted_by(ONES, where=np.arange(40) < 7)),
    "a wider dtype": ({}, interrupted_by(ONES.astype("f8") / 3)),
    "the other byte order": ({}, interrupted_by(ONES.astype(">f4"))),
    "an empty batch": ({}, interrupted_by(ONES[:0])),
    "weights": ({}, [(ONES, {"weights": 2 * ONES}), *plain((40,))]),
    "equal samples": ({"equal_samples": True}, plain((40,))),
    "float32 after bfloat16": ({}, BFLOAT16[:5] + plain((40,))),
    "uint16 after bfloat16": ({}, BFLOAT16[:5] + plain((40,), "u2")),
    "past max_count": ({"max_count": 1000, "quantiles": [0.99]}, plain((40,))),
    "a NaN that raises": ({"nan_policy": "raise"}, interrupted_by(ONES * np.nan)),
}


def outcome(options, batches):
    """Return the numbers of the batches that were refused, and the bits of the results."""
    meter, refused = og.Meter(**options), []
    for number, (batch, given) in enumerate(batches):
        try:
            meter.update(batch, **given)
        except og.OgiveError:
            refused.append(number)
    stats = meter.compute()
    return refused, [np.asarray(x).tobytes() for x in (stats.count, stats.mean, stats.var)]


@pytest.mark.parametrize("name", STREAMS)
def test_the_shortcut_changes_no_bit_and_no_error(name, monkeypatch):
    monkeypatch.setattr(batch_buffer, "_BUFFER_BYTES", 1 << 12)
    found = outcome(*STREAMS[name])
    monkeypatch.setattr(StreamingReducer, "add_small", lambda *_: False)
    assert found == outcome(*STREAMS[name])


def test_batches_like_the_first_take_the_shortcut(monkeypatch):
    meter = og.Meter()
    meter.update(ONES)
    monkeypatch.delattr(StreamingReducer, "add")
    meter.update(3 * ONES)
    assert meter.compute().mean == 2
