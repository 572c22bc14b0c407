"""Random calls of the operators that change shapes, join, rearrange and fill."""

import numpy as np

import ogive as og
from operator_examples import Example, example

DTYPES = ["uint8", "int16", "int32", "int64", "float16", "float32", "float64"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def some(rng, **arguments):
    """Return each argument with a probability of one half."""
    return {name: value for name, value in arguments.items() if rng.random() < 0.5}


def drawn_shapes(rng, ndim, least=1):
    """Return the shapes of three samples, which are equal half of the time."""
    shapes = rng.integers(least, 6, (3, ndim))
    return shapes if rng.random() < 0.5 else shapes[[0, 0, 0]]


def batch(rng, shapes, dtype=None, layout="", high=100):
    dtype = dtype or pick(rng, DTYPES)
    return og.Batch([np.array(rng.integers(0, high, shape), dtype) for shape in shapes], layout)


def named(rng, ndim):
    return pick(rng, ["", "DHWC"[4 - ndim :]])


def anything(rng, least_ndim=0):
    ndim = int(rng.integers(least_ndim, 4))
    return batch(rng, drawn_shapes(rng, ndim), layout=named(rng, ndim))


def sequences(rng):
    ndim = int(rng.integers(2, 5))
    return batch(rng, drawn_shapes(rng, ndim, 2), layout=pick(rng, ["", "FHWC"[:ndim]]))


@example("shapes")
def shapes(rng):
    return Example([anything(rng, 1)], some(rng, dtype=pick(rng, ["int32", "uint64", "float32"])))


@example("per_frame")
def per_frame(rng):
    data = anything(rng, 1)
    return Example([data], {"replace": bool(data.layout)})


@example("copy")
def copy(rng):
    return Example([anything(rng)], {})


@example("reshape")
def reshape(rng):
    shapes = drawn_shapes(rng, 3) * [2, 1, 1]
    new = og.Batch(np.int32([[h // 2, -1, c] for h, _, c in shapes]))
    arguments = pick(
        rng,
        [
            {"shape": [2, -1]},
            {"shape": new},
            {"shape": new, "layout": "ABC"},
            {"rel_shape": [0.5, 2, 1]},
            {"rel_shape": og.Batch(np.float32([[0.5, -1], [1, -1], [-1, 1]]))},
            {"rel_shape": [0.5, 1, 1, -1]},
            {"src_dims": [2, 0, 1]},
            {"src_dims": [1, -1, 0, 2], "rel_shape": [1, 2, 0.5, 1]},
            {"layout": "XYZ"},
        ],
    )
    return Example([batch(rng, shapes, layout=named(rng, 3))], arguments)


@example("reinterpret")
def reinterpret(rng):
    data = batch(rng, drawn_shapes(rng, 2) * [1, 8], layout=named(rng, 2))
    dtype = pick(rng, ["uint8", "int16", "uint32", "int64"])
    arguments = pick(rng, [{}, {"shape": [-1]}, {"rel_shape": [-1, 0.125]}, {"layout": "AB"}])
    return Example([data], {"dtype": dtype} | arguments)


@example("squeeze")
def squeeze(rng):
    shapes, axes = drawn_shapes(rng, 4), rng.permutation(4)[: rng.integers(1, 5)].tolist()
    shapes[:, axes] = 1
    arguments = pick(rng, [{"axes": axes}, {"axis_names": "".join("DHWC"[i] for i in axes)}])
    return Example([batch(rng, shapes, layout="DHWC")], arguments)


@example("expand_dims")
def expand_dims(rng):
    data, count = anything(rng), int(rng.integers(1, 3))
    axes = rng.permutation(data.ndim + count)[:count].tolist()
    names = some(rng, new_axis_names="AB"[:count]) if data.layout or not data.ndim else {}
    return Example([data], {"axes": axes} | names)


@example("cat")
def cat(rng):
    ndim, dtype = int(rng.integers(1, 4)), pick(rng, DTYPES)
    shapes, axis, layout = drawn_shapes(rng, ndim), int(rng.integers(-ndim, ndim)), named(rng, ndim)
    inputs = []
    for _ in range(pick(rng, [1, 2, 2, 3, 6])):
        shapes[:, axis] = drawn_shapes(rng, 1, rng.integers(2))[:, 0]
        inputs.append(batch(rng, shapes, dtype, layout))
    by_name = layout and rng.random() < 0.5
    return Example(inputs, {"axis_name": layout[axis]} if by_name else {"axis": axis})


@example("stack")
def stack(rng):
    first = anything(rng)
    count = pick(rng, [0, 1, 1, 2, 5])
    others = [batch(rng, first.shapes, first.dtype.name, first.layout) for _ in range(count)]
    name = some(rng, axis_name="F") if first.layout or not first.ndim else {}
    axis = int(rng.integers(-first.ndim, first.ndim + 1))
    return Example([first, *others], {"axis": axis} | name)


@example("element_extract")
def element_extract(rng):
    data = sequences(rng)
    frames = min(shape[0] for shape in data.shapes)
    return Example([data], {"element_map": rng.integers(0, frames, rng.integers(1, 4)).tolist()})


@example("sequence_rearrange")
def sequence_rearrange(rng):
    data = sequences(rng)
    orders = [rng.integers(0, shape[0], rng.integers(1, 7), np.int32) for shape in data.shapes]
    return Example([data], {"new_order": pick(rng, [og.Batch(orders), [1, 0, 1]])})


@example("permute_batch")
def permute_batch(rng):
    indices = rng.integers(0, 3, 3, np.int32)
    return Example([anything(rng)], {"indices": pick(rng, [og.Batch(indices), indices.tolist()])})


@example("one_hot")
def one_hot(rng):
    ndim = int(rng.integers(3))
    shapes = pick(rng, [drawn_shapes(rng, ndim), np.ones((3, ndim), int)])
    dtype = pick(rng, ["uint8", "int32", "int64", "float32"])
    data = batch(rng, shapes, dtype, "HW"[:ndim], high=8)
    arguments = some(
        rng,
        axis=int(rng.integers(-1, ndim + 1)),
        axis_name="C",
        on_value=7,
        off_value=2,
        dtype=pick(rng, ["uint8", "int32", "float64"]),
    )
    return Example([data], {"num_classes": pick(rng, [1, 3, 8, 21])} | arguments)


@example("cast_like")
def cast_like(rng):
    return Example([anything(rng), anything(rng)], {})


@example("constant")
def constant(rng):
    values = pick(rng, [{"idata": [3]}, {"idata": [1, 2, 3, 4, 5, 300]}, {"fdata": [2.75]}])
    form = pick(rng, [{}, {"shape": [2, 3]}, {"shape": [6, 1], "layout": "HW"}])
    return Example([], values | form | some(rng, dtype=pick(rng, ["uint8", "int64", "float32"])))


def _form(rng):
    shapes = np.int32(drawn_shapes(rng, 2))
    return {"shape": pick(rng, [og.Batch(shapes), shapes[0].tolist()])} | some(rng, layout="HW")


def _filled(rng):
    return Example([], _form(rng) | some(rng, dtype=pick(rng, DTYPES)))


def _filled_like(rng):
    return Example([anything(rng)], some(rng, dtype=pick(rng, DTYPES)))


for _name in ("zeros", "ones"):
    example(_name)(_filled)
    example(f"{_name}_like")(_filled_like)


def _fill_value(rng, shapes):
    """Return a batch that broadcasts to `shapes`."""
    shapes = np.where(rng.random(shapes.shape[1]) < 0.5, shapes, 1)
    return batch(rng, shapes[:, rng.integers(shapes.shape[1] + 1) :])


@example("full")
def full(rng):
    shapes = drawn_shapes(rng, 2)
    arguments = {"shape": og.Batch(np.int32(shapes))} | some(rng, layout="HW")
    return Example([_fill_value(rng, shapes)], arguments)


@example("full_like")
def full_like(rng):
    data = anything(rng, 1)
    return Example([data, _fill_value(rng, np.array(data.shapes))], {})
