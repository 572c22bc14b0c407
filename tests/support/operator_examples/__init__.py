"""Random calls of operators that DALI accepts, and what DALI gave for some of them.

Each module here declares, under `@example`, a function that draws a call of an operator.
`tests/peers/test_examples_against_dali.py` compares such calls with DALI itself, and
`tests/peers/record_dali.py` stores a few with their outputs for the other tests.
"""

import importlib
import json
import pkgutil
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ogive as og
from ogive import fn

FOLDER = Path(__file__).parents[2] / "data" / "dali" / "examples"
RECORDED = sorted(path.stem for path in FOLDER.glob("*.npz"))
_DRAWERS = {}


class Example(NamedTuple):
    inputs: list
    """A `Batch` for each input."""
    arguments: dict
    """Constants that JSON can hold, or a `Batch` for a value that varies by sample or by frame."""
    atol: float = 0
    rtol: float = 0
    """A further tolerance, as a share of the sample's largest finite magnitude."""
    outliers: float = 0
    """The share of a batch's values that may differ by more."""
    drawn: bool = False
    """Whether the values are random, so that only shapes, dtypes and layouts are compared."""

    @property
    def size(self):
        given = (*self.inputs, *self.arguments.values())
        return next((len(x) for x in given if isinstance(x, og.Batch)), 1)

    def mapped(self, change):
        """Return the same call, with `change` applied to each batch."""
        arguments = {
            name: change(x) if isinstance(x, og.Batch) else x for name, x in self.arguments.items()
        }
        return self._replace(inputs=list(map(change, self.inputs)), arguments=arguments)

    def called(self, name, namespace):
        result = reduce(getattr, name.split("."), namespace)(*self.inputs, **self.arguments)
        return tuple(result) if isinstance(result, tuple | list) else (result,)


def example(name):
    def declare(draw):
        _DRAWERS[name] = draw
        return draw

    return declare


def drawers():
    """Return the function that draws an example, by the operator's name."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _DRAWERS


def at_once(name, call):
    """Return the outputs of an eager call, or None if it has no batch to give it a size."""
    results = call.called(name, fn)
    return results if isinstance(results[0], og.Batch) else None


def in_graph(name, call):
    def fed(batch):
        return fn.external_source([batch], layout=batch.layout, dtype=batch.dtype, ndim=batch.ndim)

    return og.pipeline_def(lambda: call.mapped(fed).called(name, fn), batch_size=call.size)().run()


def as_dali_program(dali, name, call):
    """Return the outputs under `dali`, which is DALI's package or ogive's stand-in for it."""

    def fed(batch):
        samples = [np.array(x, order="C") for x in batch]
        return dali.fn.external_source(lambda: samples, layout=batch.layout)

    arguments = {key: spelt(dali.types, key, value) for key, value in call.arguments.items()}
    pipeline = dali.Pipeline(call.size, 1, None, seed=1, prefetch_queue_depth=1)
    with pipeline:
        pipeline.set_outputs(*call._replace(arguments=arguments).mapped(fed).called(name, dali.fn))
    return [og.Batch([np.array(x[i]) for i in range(len(x))], x.layout()) for x in pipeline.run()]


def spelt(types, name, value):
    """Return an argument with DALI's enumeration in place of ogive's string."""
    if not isinstance(value, str):
        return value
    if name == "dtype":
        return types.to_dali_type(np.dtype(value))
    if name in ("interp_type", "min_filter", "mag_filter"):
        return getattr(types, f"INTERP_{value.upper()}")
    if name in ("image_type", "output_type"):
        return getattr(types, "YCbCr" if value == "ycbcr" else value.upper())
    return value


def assert_agree(call, found, expected):
    assert len(found) == len(expected)
    for own, other in zip(found, expected, strict=True):
        assert (own.dtype, own.shapes, own.layout) == (other.dtype, other.shapes, other.layout), (
            call
        )
        if not call.drawn:
            wrong = [_differing(call, x, y) for x, y in zip(own, other, strict=True)]
            count, size = sum(map(np.count_nonzero, wrong)), sum(map(np.size, wrong))
            assert count <= np.ceil(call.outliers * size), f"{count} of {size} differ in {call}"


def _differing(call, found, expected):
    equal = (found == expected) | ((found != found) & (expected != expected))
    if not (call.atol or call.rtol):
        return ~equal
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    with np.errstate(invalid="ignore"):
        return ~(equal | (np.abs(found - expected) <= call.atol + call.rtol * peak))


def save(name, cases):
    """Store pairs of an example and its outputs, as JSON and the bytes of their samples."""
    content = bytearray()

    def described(x):
        if not isinstance(x, og.Batch):
            return x.tolist()
        start = len(content)
        content.extend(b"".join(sample.tobytes() for sample in x))
        return {"start": start, "dtype": x.dtype.str, "shapes": x.shapes, "layout": x.layout}

    text = json.dumps(cases, default=described)
    arrays = {"cases": text.encode(), "samples": content}
    np.savez_compressed(FOLDER / name, **{k: np.frombuffer(x, np.uint8) for k, x in arrays.items()})


@cache
def recorded(name):
    """Return the stored pairs of an example and DALI's outputs."""
    with np.load(FOLDER / f"{name}.npz") as arrays:
        text, content = arrays["cases"].tobytes(), arrays["samples"]

    def restored(fields):
        if fields.keys() != {"start", "dtype", "shapes", "layout"}:
            return fields
        samples, start = [], fields["start"]
        for shape in fields["shapes"]:
            samples.append(np.ndarray(shape, fields["dtype"], content, start).copy())
            start += samples[-1].nbytes
        return og.Batch(samples, fields["layout"])

    return [(Example(*call), outputs) for call, outputs in json.loads(text, object_hook=restored)]
