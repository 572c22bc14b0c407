"""The `random.normal`, `random.beta`, `random.choice` and `batch_permutation` operators."""

from typing import Any

import numpy as np

from ogive.core import hashing
from ogive.core.batch import Batch
from ogive.core.dtypes import FLOAT32, FLOAT64, INT64, Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.ragged import is_uniform
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._operands import operand
from ogive.fn._random import MOST_AXES, shapes_to_draw
from ogive.graph import pointwise, small
from ogive.graph.draws import drawn
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, operator
from ogive.graph.run import check_growth, current, refuse
from ogive.kernels.stages.draws import Distribution
from ogive.kernels.stages.terms import Read, Table


@operator("random.normal", unread=0)
def normal(
    like: Data = None,
    /,
    *,
    mean: PerSample = 0.0,
    stddev: PerSample = 1.0,
    shape: PerSample | None = None,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
) -> Data:
    """Draw from a normal distribution.

    Args:
        like: An input whose shape each sample takes.
        mean: The distribution's mean.
        stddev: Its standard deviation.
        shape: The shape of a sample, instead of `like`. The default is a scalar.
        dtype: The output's dtype. For an integer one, the draws are rounded and clamped.
        seed: The operator's own seed, as for `uniform`.

    Examples:
        >>> round(float(normal(mean=5, stddev=2, shape=[100_000], seed=1).std()), 1)
        2.0
    """
    wanted, seed = read.dtype_of(dtype) or FLOAT32, read.seed_of(seed)
    distribution = normal_of(mean, stddev)
    return drawn(shapes_to_draw(like, shape), wanted, distribution, seed)


def normal_of(mean: Any, stddev: Any) -> Distribution:
    return Distribution("normal", [read.reals("mean", mean), read.reals("stddev", stddev)])


@operator("random.beta", unread=0)
def beta(
    like: Data = None,
    /,
    *,
    alpha: PerSample = 1.0,
    beta: PerSample = 1.0,
    shape: PerSample | None = None,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
) -> Data:
    """Draw from a beta distribution, as MixUp and CutMix do for their weights.

    The density on [0, 1] is proportional to x^(alpha - 1) (1 - x)^(beta - 1).

    Args:
        like: An input whose shape each sample takes.
        alpha: A positive number. A greater one moves the draws toward 1.
        beta: A positive number. A greater one moves the draws toward 0.
        shape: The shape of a sample, instead of `like`. The default is a scalar.
        dtype: The output's dtype, which must be a float.
        seed: The operator's own seed, as for `uniform`.

    Examples:
        >>> round(float(beta(alpha=3, beta=1, shape=[100_000], seed=1).mean()), 2)
        0.75
    """
    wanted, seed = read.dtype_of(dtype) or FLOAT32, read.seed_of(seed)
    if wanted.kind != "f":
        raise ArgumentTypeError(
            f"dtype must be a float, since the draws are fractions; not {wanted}"
        )
    distribution = Distribution("beta", [_positive("alpha", alpha), _positive("beta", beta)])
    return drawn(shapes_to_draw(like, shape), wanted, distribution, seed)


def _positive(name: str, value: Any) -> Array:
    values = read.reals(name, value)
    refuse(values <= 0, lambda i: f"{name} must be positive, not {values[i]:g}")
    return np.minimum(np.maximum(values, 1e-300), 1e300)  # The kernel would overflow beyond these.


@operator("random.choice", data=0, unread=1)
def choice(
    a: Data,
    like: Data = None,
    /,
    *,
    p: PerSample | None = None,
    shape: PerSample | None = None,
    seed: int | None = None,
) -> Data:
    """Draw elements of an array, with replacement.

    Args:
        a: The array, whose first axis is chosen from. An integer n stands for 0, 1, ..., n - 1.
            The output has its dtype, and for Python's numbers int32 or float32, if they fit.
        like: An input whose shape the draws take.
        p: The probability of each element, by default the same for all. They must add up to 1.
        shape: The shape of the draws, instead of `like`. The default is one draw. The other axes
            of `a` come after these.
        seed: The operator's own seed, as for `uniform`.

    Examples:
        >>> choice([10, 20, 30], p=[0, 1, 0], shape=[2])
        array([20, 20], dtype=int32)
    """
    seed, x = read.seed_of(seed), operand(_narrowed(a), on_host=True)
    if x.ndim:
        counts = x.shapes[:, 0]
    elif x.dtype.kind in "iu":
        counts = read.each("a", x)
    else:
        raise ArgumentTypeError(f"a is one {x.dtype}; give an integer, or an array to choose from")
    refuse(counts < 1, lambda i: f"a must have an element or more to choose from, not {counts[i]}")
    shapes, distribution = shapes_to_draw(like, shape), _index_distribution(counts, p)
    if not x.ndim:
        return drawn(shapes, x.dtype, distribution, seed)
    if (ndim := shapes.shape[1] + x.ndim - 1) > MOST_AXES:
        raise ArgumentError(
            f"the draws and the elements of a have {ndim} axes together; give at most {MOST_AXES}"
        )
    chosen = _elements(x, drawn(shapes, INT64, distribution, seed))
    return chosen._replace(layout={0: x.layout[1:], 1: x.layout}.get(shapes.shape[1], ""))


def _narrowed(a: Any) -> Any:
    """Give Python's numbers the dtypes that they have in arithmetic, if those can hold them."""
    if type(a) not in (bool, int, float, list, tuple):
        return a
    if type(a) is int and a >= 2**64:
        raise ArgumentError(f"a is far too large: {a.bit_length()} bits; give at most 64")
    values = read.constant("a", a)
    if np.asarray(a).dtype.kind == "b":
        return values.astype(bool)
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
    held = np.isinf(narrow) == np.isinf(values) if values.dtype.kind == "f" else narrow == values
    return narrow if held.all() else values


def _index_distribution(counts: Array, p: Any) -> Distribution:
    """Return the distribution of indices below `counts` that have the probabilities `p`."""
    if p is None or p is UNKNOWN:
        return Distribution("index", [counts])
    chances, lengths = read.ragged_rows("p", p)
    refuse(
        lengths != counts,
        lambda i: (
            f"p holds {lengths[i % len(lengths)]} probabilities for {counts[i]} elements; "
            "give one for each"
        ),
    )
    cumulative = np.cumsum(np.minimum(np.abs(chances), 2), axis=1, dtype=np.float64)
    refuse(
        (chances < 0) | (np.abs(cumulative[:, -1:] - 1) > 1e-4),
        lambda i: f"p must be probabilities that add up to 1, not {read.shown(chances[i])}",
    )
    cumulative /= cumulative[:, -1:].copy()
    offsets = np.arange(len(cumulative)) * cumulative.strides[0] + cumulative.ctypes.data
    return Distribution(
        "weighted_index", [counts], Read(FLOAT64, cumulative, offsets, np.array([[8]]))
    )


def _elements(x: Lazy, index: Lazy) -> Lazy:
    """Return `x[index]` for each sample."""
    shapes = np.concatenate([index.shapes, x.shapes[:, 1:]], axis=1)
    if not len(shapes):
        return Lazy.of(Batch._packed(np.zeros(0, np.uint8), x.dtype, shapes))
    check_growth(shapes)
    arrays = x.batch()
    shared = is_uniform(arrays._offsets) and is_uniform(x.shapes) and is_uniform(arrays._strides)
    if x.ndim == 1 and not isinstance(index.origin, Batch):  # There are many draws.
        term, values = index.term, np.concatenate([arrays[0]] if shared else list(arrays))
        if not shared:
            firsts = np.cumsum(x.shapes[:, 0]) - x.shapes[:, 0]
            term = pointwise.apply("add", term, pointwise.scalar(firsts, INT64))
        return index._replace(term=pointwise.apply("lookup", term, Table(x.dtype, values)))
    places = index.placed(None).batch()
    if places._whole is not None and shared:
        return small.holding(arrays[0].take(places._whole, axis=0))
    if places._whole is not None and arrays._whole is not None:
        samples = np.arange(len(shapes)).reshape(-1, *[1] * index.ndim)
        return small.holding(np.ascontiguousarray(arrays._whole[samples, places._whole]))
    parts = [array.take(at, axis=0).ravel() for array, at in zip(arrays, places, strict=True)]
    return Lazy.of(Batch._packed(np.concatenate(parts), x.dtype, shapes), own=True)


@operator(data=0, unread=0, whole_batch=lambda _: True)
def batch_permutation(
    like: Data = None,
    /,
    *,
    allow_repetitions: bool = False,
    no_fixed_points: bool = False,
    seed: int | None = None,
) -> Data:
    """Give each sample the int32 index of a sample of its batch, for `permute_batch`.

    All the outcomes that the arguments allow are equally likely.

    Args:
        like: Any `Batch`. Outside a pipeline, it tells how many samples there are.
        allow_repetitions: Whether each index is drawn on its own, so that some may repeat.
        no_fixed_points: Whether a sample never gets its own index, unless it is the only one.
        seed: The operator's own seed, as for `random.uniform`.

    Examples:
        >>> batch_permutation(Batch(np.zeros(2)), no_fixed_points=True).numpy()
        array([1, 0], dtype=int32)
    """
    repeats = read.switch("allow_repetitions", allow_repetitions)
    count = current().size
    moves = read.switch("no_fixed_points", no_fixed_points) and count > 1
    own = np.arange(count)
    # A padded batch repeats a sample, and with it a key, so the place in the batch is mixed in.
    keys = current().keys(read.seed_of(seed)) + own.astype(np.uint64)
    if repeats:
        order = (hashing.uniform(keys, 1)[:, 0] * (count - moves)).astype(np.int64)
        order += moves & (order >= own)
    else:
        # A third or more of all permutations have no fixed point.
        while True:
            keys = hashing.scrambled(keys + hashing.GAMMA)
            order = keys.argsort()
            if not (moves and np.count_nonzero(order == own)):
                break
    return small.holding(order.astype(np.int32))
