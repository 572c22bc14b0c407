"""The `random.coin_flip` and `random.uniform` operators."""

from typing import Any

import numpy as np

from ogive.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, DType
from ogive.core.errors import ArgumentError
from ogive.core.ragged import sizes_of
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._operands import operand
from ogive.graph import pointwise
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, current, refuse
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.terms import Table

_FEW = 1 << 12
"""Up to this many draws are made on the host, as they are often arguments.

The bits are the same.
"""


def _drawn(like: Any, shape: Any, seed: Any, dtype: DType, scale: list[Any], coin: bool) -> Lazy:
    run, seed = current(), read.seed_of(seed)
    if read.at_most_one(**{"an input": like, "shape": shape}) == "an input":
        shapes = (like if isinstance(like, Lazy) else operand(like)).shapes
    else:
        given = read.even_rows("shape", () if shape is None else shape)
        refuse(
            (given < 0) | (given % 1 != 0) | (given.shape[1] > 32),
            lambda i: f"shape {read.shown(given[i])} must be whole sizes, and 32 at most",
        )
        check_growth(given := read.single("shape", given).astype(np.int64))
        shapes = np.zeros((run.size, 1), np.int64) + given
    keys, columns = run.keys(seed), [np.atleast_1d(x).astype(np.float64) for x in scale]

    sizes = sizes_of(shapes)

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        return kernels.draws(keys, sizes, offsets, dtype, columns, coin)

    gpu = run.place and (run.place if sizes.sum() > _FEW else None)
    return Lazy.of(Stage("draw", dtype, shapes, plan, extra=8 * sizes, gpu=gpu))


@operator("random.coin_flip")
def coin_flip(
    like: Data = None,
    /,
    *,
    probability: PerSample = 0.5,
    shape: PerSample | None = None,
    dtype: DTypeLike = "int32",
    seed: int | None = None,
) -> Data:
    """Draw 1 with a given probability, and otherwise 0.

    Args:
        like: An input whose shape each sample takes.
        probability: The probability of a 1.
        shape: The shape of a sample, instead of `like`. The default is a scalar.
        dtype: The output's dtype.
        seed: The operator's own seed, as for `uniform`.

    Examples:
        >>> coin_flip(probability=1, shape=[3])
        array([1, 1, 1], dtype=int32)
    """
    scale = [-read.reals("probability", probability), 1, np.inf]
    return _drawn(like, shape, seed, read.dtype_of(dtype) or INT32, scale, coin=True)


@operator("random.uniform")
@read.ignore_float_errors
def uniform(
    like: Data = None,
    /,
    *,
    range: PerSample = (-1, 1),
    values: PerSample | None = None,
    shape: PerSample | None = None,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
) -> Data:
    """Draw uniformly from a range, or from a list of values.

    In a pipeline, a draw depends only on the seed, the operator, the epoch and the sample.

    Args:
        like: An input whose shape each sample takes.
        range: The lower bound, which is included, and the upper bound, which is not. An integer
            `dtype` rounds the draws, so both bounds occur, with half the weight of other values.
        values: Equally likely values to choose from, instead of `range`.
        shape: The shape of a sample, instead of `like`. The default is a scalar.
        dtype: The output's dtype.
        seed: The operator's own seed, instead of the pipeline's. Operators with the same seed make
            the same draws.

    Examples:
        >>> uniform(values=[7], shape=[2], dtype=int)
        array([7, 7])
    """
    wanted = read.dtype_of(dtype) or FLOAT32
    if values is None:
        low, high = read.rows("range", range, [2]).astype(np.float64).T
        refuse(high < low, lambda i: f"range ({low[i]:g}, {high[i]:g}) must have its least first")
        refuse(np.isinf(high - low), lambda i: f"range ({low[i]:g}, {high[i]:g}) is too wide")
        top = high
        if wanted.kind == "f":
            below = np.nextafter(pointwise.saturated(high, wanted), wanted.numpy.type(-np.inf))
            top = np.maximum(below, low)
        return _drawn(like, shape, seed, wanted, [low, high - low, top], coin=False)
    choices, counts = read.ragged_rows("values", values, finite=False)
    if not counts.all():
        raise ArgumentError("values is empty; give at least one")
    first = np.arange(len(counts)) * choices.shape[1]
    places = _drawn(like, shape, seed, FLOAT64, [0, counts, counts - 1], coin=False)
    index = pointwise.cast(pointwise.apply("floor", places.term), INT64)
    index = pointwise.apply("add", index, pointwise.scalar(first, INT64))
    table = Table(wanted, pointwise.saturated(choices.ravel(), wanted))
    return places._replace(term=pointwise.apply("lookup", index, table))
