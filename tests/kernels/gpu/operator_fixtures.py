"""What lets the CPU's tests of operators and pipelines run on a GPU."""

import numpy as np
import pytest
from sharing import to_gpu

import ogive as og
from ogive.core import devices
from ogive.graph import draws, node


def batch_on_gpu(batch):
    samples = list(map(to_gpu, batch)) if batch._whole is None else to_gpu(batch._whole)
    moved = og.Batch(samples, batch.layout)
    moved._meaning = batch._meaning
    return moved


def from_gpu(result):
    if isinstance(result, tuple):
        return tuple(map(from_gpu, result))
    if isinstance(result, og.Batch):
        assert result.device == "cuda:0"
        return result._downloaded()
    assert devices.on_gpu(result)
    return devices.download(result)


def _moved(x):
    if isinstance(x, og.Batch):
        return batch_on_gpu(x)
    return to_gpu(x) if isinstance(x, np.ndarray) and x.dtype.kind in "biuf" else x


@pytest.fixture
def _through_gpu(monkeypatch):
    """Send the inputs of each eager call and each pipeline to the GPU, and bring results back."""
    at_once, build, advance = node._at_once, og.Pipeline.__init__, og.Pipeline._next

    def eager(declared, inputs, arguments):
        moved = list(map(_moved, inputs))
        if not inputs and declared.draws:  # An input of the shape gives the draws a device.
            shape = arguments.get("shape", ())
            if not isinstance(shape, og.Batch):
                moved, arguments = [to_gpu(np.zeros(shape, bool))], arguments | {"shape": None}
                counts = [len(x) for x in arguments.values() if isinstance(x, og.Batch)]
                moved = [og.Batch(moved * counts[0])] if counts else moved
        if all(a is b for a, b in zip(moved[: declared.data], inputs, strict=False)) and (
            inputs or not moved
        ):
            return at_once(declared, inputs, arguments)
        return from_gpu(at_once(declared, moved, arguments))

    def advanced(pipeline):
        result = advance(pipeline)
        return from_gpu(result) if isinstance(result, tuple) else result

    monkeypatch.setattr(node, "_at_once", eager)
    monkeypatch.setattr(draws, "_FEW", 0)
    monkeypatch.setattr(og.Pipeline, "_next", advanced)
    monkeypatch.setitem(build.__kwdefaults__, "device", "cuda")
