"""Indexing, reshaping, joining, rearranging and filling, compared with NumPy."""

import numpy as np
import pytest
from random_indices import drawn_index, for_sample

import ogive as og
from ogive import fn
from ogive.fn import _conversion
from ogive.fn._indexing import subscript
from ogive.graph import joins, small
from ogive.kernels.stages import pieces


@pytest.fixture(params=["numpy", "kernels"])
def _either_way(request, monkeypatch):
    """Run a test as it is, and again with no batch counted as small."""
    if request.param == "kernels":
        monkeypatch.setattr(small, "MOST_VALUES", 0)
        monkeypatch.setattr(joins, "_LEAST_PIXELS", 0)


either_way = pytest.mark.usefixtures("_either_way")


def noise(shapes, dtype="i2", seed=0, layout=""):
    rng = np.random.default_rng(seed)
    return og.Batch([np.array(rng.integers(0, 120, shape), dtype) for shape in shapes], layout)


def assert_same(found, expected):
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, np.asarray(other), strict=True)


def pipeline(graph, *batches, **options):
    def define():
        return graph(*(fn.external_source([x], layout=x.layout) for x in batches))

    return og.pipeline_def(define, batch_size=len(batches[0]), **options)()


@either_way
@pytest.mark.parametrize("seed", range(24))
def test_random_indices(seed):
    rng = np.random.default_rng(seed)
    shapes = rng.integers(1, 8, (3, rng.integers(1, 4)))[[0, 0, 0] if seed % 3 else [0, 1, 2]]
    data = noise(shapes)
    index = drawn_index(rng, shapes, [None, ...] if seed % 2 else [None])
    assert_same(subscript(data, index), [x[for_sample(index, i)] for i, x in enumerate(data)])


def test_every_slice_of_a_short_axis():
    bounds = [*range(-5, 6), 2**62, -(2**63)]
    cases = np.array([(a, b, c) for a in bounds for b in bounds for c in bounds if c])
    values = np.arange(3)
    found = subscript(og.Batch([values] * len(cases)), slice(*map(og.Batch, cases.T)))
    assert_same(found, [values[slice(*case)] for case in cases.tolist()])
    assert subscript(values, slice(-(10**30), 10**30, 10**30)).tolist() == [0]
    assert_same(subscript(og.Batch([values]), slice(og.Batch(np.uint64([2**64 - 1])))), [values])


@pytest.mark.parametrize(
    "index", [np.s_[::2, ::-3], np.s_[1, None, ::-1], np.s_[..., 0], np.s_[None, 9:1:-1, 2, 1:]]
)
def test_indices_fuse_with_padding_and_colours(index):
    def before(x):
        return fn.slice(
            fn.hue(x, hue=30), start=[-1, -2], shape=[12, 11], out_of_bounds_policy="pad"
        )

    images = noise([(9, 8, 3), (7, 10, 3)], "u1", layout="HWC")
    (found,) = pipeline(lambda x: before(x)[index], images).run()
    assert_same(found, [x[index] for x in before(images)])


@pytest.mark.parametrize(
    ("index", "layout"),
    [
        (np.s_[0], "WC"),
        (np.s_[..., 0], "HW"),
        (np.s_[None], ""),
        (np.s_[fn.newaxis("F"), :, 1], "FHC"),
        (np.s_[fn.newaxis("P"), ..., fn.newaxis("Q")], "PHWCQ"),
    ],
)
def test_layouts_of_indices(index, layout):
    assert subscript(noise([(2, 3, 4)], layout="HWC"), index).layout == layout


def test_shapes_need_no_values(photos):
    @og.pipeline_def(batch_size=2, threads=4)
    def sizes():
        images = fn.decoders.image(fn.readers.file(files=sorted(photos.glob("*/*.JPG")))[0])
        half = fn.stack(images.shape()[0] * 0.5, fn.shapes(images, dtype="int32")[1] * 0.5)
        return half, fn.cast_like(half, images), fn.zeros_like(images)[0, 0]

    half, rounded, pixel = (running := sizes()).run()
    assert_same(half, np.float32([[11.5, 18.5], [13, 17]]))
    assert_same(rounded, np.uint8([[12, 19], [13, 17]]))
    assert_same(pixel, np.zeros((2, 3), "u1"))
    assert "pass" not in running.explain()


def test_views_of_a_result_add_no_stage():
    def graph(x):
        flat = fn.reshape(fn.flip(x), shape=[-1, 4])
        return fn.expand_dims(fn.reinterpret(fn.copy(flat), dtype="int32"), axes=0)

    images = noise([(80, 80, 3), (40, 80, 3)], "u1")
    (found,) = (running := pipeline(graph, images)).run()
    assert_same(found, [x[:, ::-1].reshape(-1, 4).view("i4")[None] for x in images])
    assert running.explain().count("map") == 1


@either_way
def test_outputs_share_no_memory_with_inputs():
    data = og.Batch(np.arange(24).reshape(2, 3, 4))
    results = [
        *(fn.copy(data), fn.reshape(data, shape=[-1]), fn.per_frame(data), subscript(data, 0)),
        *(fn.cat(data), fn.stack(data), fn.cast_like(data, data), fn.full_like(data, data)),
        fn.permute_batch(data, indices=[0, 1]),
    ]
    assert not any(np.shares_memory(x[0], data.numpy()) for x in results)
    both = pipeline(lambda x: (y := x + 1, fn.copy(y)), data).run()
    assert not np.shares_memory(both[0][0], both[1][0])
    assert_same(*both)


@either_way
def test_reshaping_keeps_the_order_of_strided_values():
    data = og.Batch([x.T[::-1] for x in noise([(4, 6), (4, 6)], "u1")])
    assert_same(
        fn.reshape(data, og.Batch([[3, -1], [-1, 2]])),
        [data[0].reshape(3, 8), data[1].reshape(12, 2)],
    )
    assert_same(fn.reinterpret(data, dtype="u4"), [x.copy().view("u4") for x in data])
    assert_same(
        [x.view("u1") for x in fn.reinterpret(data, dtype=bool)], np.uint8(data.numpy() > 0)
    )
    assert_same([fn.reinterpret(np.array(-1, "i2"), dtype="u1")], [np.uint8([255, 255])])


@either_way
@pytest.mark.parametrize("count", [2, 4, 11])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_joins(count, axis):
    inputs = []
    for i in range(count):
        shapes = np.array([(5, 17, 3), (2, 20, 3)])
        shapes[:, axis] = 1 + i % 3 if axis < 0 else [i % 3, 7]
        inputs.append(noise(shapes, "u1", seed=i))
    expected = [np.concatenate(x, axis) for x in zip(*inputs, strict=True)]
    assert_same(fn.cat(*inputs, axis=axis), expected)
    inputs = [noise([(3, 18)] * 2, "u1", seed=i) for i in range(count)]
    assert_same(
        fn.stack(*inputs, axis=axis), [np.stack(x, axis) for x in zip(*inputs, strict=True)]
    )


@either_way
def test_joins_of_formulas_and_constants():
    def graph(x):
        alpha = fn.full_like(x[..., :1], 255)
        return fn.cat(fn.hue(x, hue=9), alpha, axis_name="C"), fn.cat(x[0, 0, 1:], [7, 8], x[1, 1])

    images = noise([(6, 20, 3)] * 2, "u1", layout="HWC")
    opaque, pixels = pipeline(graph, images).run()
    alpha = np.full((6, 20, 1), 255, "u1")
    assert_same(opaque, [np.concatenate([x, alpha], 2) for x in fn.hue(images, hue=9)])
    assert_same(pixels, [np.uint8([*x[0, 0, 1:], 7, 8, *x[1, 1]]) for x in images])


def test_an_empty_sample_joins_any_shape():
    boxes, none = noise([(2, 4), (0, 0)]), noise([(0, 0), (3, 4)])
    assert_same(fn.cat(boxes, none), [boxes[0], none[1]])


def test_pieces_of_every_width():
    inputs = [noise([(19, width)], "u1", seed=width) for width in (*range(140), 2047, 2048, 5000)]
    assert_same(fn.cat(*inputs, axis=1), [np.hstack([x[0] for x in inputs])])


@pytest.mark.parametrize("shape", [(1, 1_100_003), (1100, 1003), (2, 550_001)])
def test_joins_of_several_jobs(shape):
    inputs = [noise([shape], "u1", seed=i) for i in range(6)]
    assert_same(fn.cat(*inputs, axis=1), [np.hstack([x[0] for x in inputs])])


def test_more_inputs_compile_no_more_kernels(monkeypatch):
    kernels, build = set(), pieces.pieces_kernel
    monkeypatch.setattr(pieces, "pieces_kernel", lambda x: kernels.add(x) or build(x))
    monkeypatch.setattr("ogive.kernels.stages.mapping.map_kernel", None)
    for count, dtype in [(5, "u1"), (40, "f8"), (999, "i2")]:
        data = noise([(3, 2), (4, 2)], dtype)
        assert_same(fn.stack(*[data] * count, axis=2), [np.dstack([x] * count) for x in data])
    assert len(kernels) == 1


@either_way
def test_frames_and_samples_in_any_order():
    clips = noise([(4, 5, 2)] * 3, layout="FHW")
    orders = og.Batch([np.array(x) for x in ([3, 3, 0], [1], [2, 1, 0, 1, 2])])

    def graph(x, order):
        x = fn.flip(x)
        frames = fn.element_extract(x, element_map=[3, 0])
        picked = fn.sequence_rearrange(x[::-1], new_order=order)
        return *frames, picked, fn.permute_batch(x, indices=[2, 2, 0])

    last, first, picked, permuted = pipeline(graph, clips, orders).run()
    flipped = clips.numpy()[..., ::-1]
    assert_same([last.numpy(), first.numpy()], [flipped[:, 3], flipped[:, 0]])
    assert_same(picked, [x[::-1][order] for x, order in zip(flipped, orders, strict=True)])
    assert_same(permuted, flipped[[2, 2, 0]])


@pytest.mark.parametrize("most", [0, _conversion._MOST_SCATTERED])
@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (np.int64([-1, 2, 2**32 + 1, 300]), [-1, 2, -1, -1]),
        (np.uint8([0, 255, 44]), [0, 255, 44]),
        (np.float16([1.7, -0.5, -1, np.nan, np.inf]), [1, 0, -1, -1, -1]),
        (np.array([True, False]), [1, 0]),
    ],
)
def test_one_hot_marks_only_classes(labels, classes, most, monkeypatch):
    monkeypatch.setattr(_conversion, "_MOST_SCATTERED", most)
    expected = np.where(np.equal.outer(classes, range(300)), np.uint8(255), np.uint8(0))
    found = fn.one_hot(labels, num_classes=300, on_value=999, off_value=-1, dtype="uint8")
    assert_same([found], [expected])


@either_way
def test_constants():
    shapes = og.Batch([[2, 3], [0, 3]])
    assert_same(fn.ones(shape=shapes, dtype=bool), [np.ones(x, bool) for x in shapes])
    assert_same(
        fn.full([[1.5, 2, 3]], shape=shapes), [np.full(x, [1.5, 2, 3], "f4") for x in shapes]
    )
    assert_same(fn.full_like(noise([(), ()]), og.Batch([[2.5], [-1e9]])), np.int16([3, -32768]))
    assert_same([fn.constant(idata=[2**40, 1]), fn.zeros()], [np.int64([2**40, 1]), np.int32(0)])


def test_batches_without_samples():
    empty = og.Batch(np.zeros((0, 2, 3), "u1"))
    results = [
        *(subscript(empty, np.s_[::-2, 0]), fn.shapes(empty), fn.reshape(empty, shape=[-1])),
        *(fn.cat(empty, empty), fn.stack(empty, empty), fn.one_hot(empty, axis=0)),
        *(fn.sequence_rearrange(empty, new_order=[1]), fn.permute_batch(empty, indices=[])),
    ]
    assert [(len(x), x.ndim) for x in results] == [(0, n) for n in (1, 1, 1, 2, 3, 3, 2, 2)]


X = noise([(2, 3), (1, 3)], layout="HW")
BAD = [
    (lambda: subscript(X, 1), r"subscript: sample 1: index 1 is out of range .* \(1, 3\)"),
    (lambda: subscript(X, (0, og.Batch([0, -4]))), "sample 1: index -4 is out of range for axis 1"),
    (lambda: subscript(np.arange(3), 3), "sample 0: index 3 is out of range"),
    (lambda: subscript(X, np.s_[:: og.Batch([1, 0])]), "sample 1: the step .* cannot be 0"),
    (lambda: subscript(X, np.s_[::0]), "cannot be 0"),
    (lambda: subscript(X, np.s_[0, 0, 0]), "3 indices, but a sample has 2 axes"),
    (lambda: subscript(X, np.s_[..., ...]), "only one ellipsis"),
    (lambda: subscript(X, [0, 1]), r"subscript: an index holds .* not \[0, 1\]"),
    (lambda: subscript(X, og.Batch([0.0, 0.0])), "must be an integer, not float64"),
    (lambda: subscript(X, X), "sample .: an index must hold 1 number"),
    (lambda: subscript(X, (None, fn.newaxis("C"))), "name all of them"),
    (lambda: fn.newaxis("HW"), "one letter"),
    (lambda: fn.shapes(np.zeros(300), dtype="uint8"), "does not fit in uint8"),
    (lambda: fn.per_frame(X), "pass replace=True"),
    (lambda: fn.reshape(X, shape=[2, -1]), r"reshape: sample 1: shape \(1, 3\) .* \(2, -1\)"),
    (lambda: fn.reshape(X, shape=[-1, -1]), "only one negative"),
    (lambda: fn.reshape(np.zeros(0), shape=[2**32, 2**32]), "cannot become"),
    (lambda: fn.reshape(np.zeros(0), shape=[2**40, 2**40, 0]), "past the limit"),
    (lambda: fn.reshape(X, rel_shape=[1e300, -1]), "cannot become"),
    (lambda: fn.reshape(X, shape=[1.5]), "whole numbers"),
    (lambda: fn.reshape(X, src_dims=[2]), "src_dims"),
    (lambda: fn.reshape(X), "nothing to change"),
    (lambda: fn.reinterpret(X, dtype="int32"), "number of bytes"),
    (lambda: fn.squeeze(X, axis_names="H"), "squeeze: sample 0: .* must have length 1"),
    (lambda: fn.expand_dims(X, axes=[0, -4]), "repeats an axis"),
    (lambda: fn.expand_dims(X, axes=range(99)), "past the limit"),
    (lambda: fn.cat(X, X, np.zeros((2, 1), "i2"), axis=1), r"cat: sample 1: input 2 of shape \(2"),
    (lambda: fn.cat(X, X * 0.5), "input 1 is float32 but input 0 is int16"),
    (lambda: fn.cat(X, [[0.5, 1, 2]]), "input 1 is float64"),
    (lambda: fn.cat(X, [1]), "input 1 has 1 axes"),
    (lambda: fn.cat(X, X, axis_name="C"), "no axis C"),
    (lambda: fn.cat(X, X, axis=2), "axis 2 is out of range"),
    (lambda: fn.cat(), "at least one input"),
    (lambda: fn.stack(X, np.zeros((2, 3))), r"stack: sample 1: input 1 of shape \(2, 3\)"),
    (lambda: fn.element_extract(X, element_map=0), "must be F"),
    (lambda: fn.element_extract(og.Batch(list(X)), element_map=[0, 1]), "sample 1: index 1 of"),
    (lambda: fn.sequence_rearrange(X[0], new_order=[0, -1]), "index -1 of new_order"),
    (lambda: fn.sequence_rearrange(X[0], new_order=[]), "empty"),
    (lambda: fn.permute_batch(X, indices=[0, 2]), "permute_batch: sample 1: index 2 is out"),
    (lambda: fn.permute_batch(X, indices=[0]), "1 indices for a batch of 2"),
    (lambda: fn.one_hot(X, num_classes=2**30), "past the limit"),
    (lambda: fn.one_hot(X, num_classes=-1), "num_classes"),
    (lambda: fn.zeros(shape=[2**20, 2**20]), "past the limit"),
    (lambda: fn.ones(shape=og.Batch([1, -1])), "ones: sample 1: .* negative"),
    (lambda: fn.full(X, shape=[1, 3]), "full: sample 0: .* does not broadcast"),
    (lambda: fn.constant(idata=[1, 2], shape=[3]), "2 values"),
]


@pytest.mark.parametrize(("call", "message"), BAD)
def test_bad_calls(call, message):
    with pytest.raises(og.OgiveError, match=message):
        call()


def test_full_of_a_constant_can_be_an_output():
    (threes,) = og.pipeline_def(lambda: fn.full(3, shape=[2]), batch_size=2)().run()
    assert threes.dtype == np.int32
    assert threes.numpy().tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize("length", [4, 40_000])
def test_outputs_do_not_share_memory(length):
    values = np.arange(2 * length, dtype=np.int32).reshape(2, length)

    @og.pipeline_def(batch_size=2)
    def forms():
        x = fn.external_source([og.Batch(values)])[::-1]
        return x, x, fn.reshape(x, shape=[-1, 2]), fn.expand_dims(x, axes=0), fn.per_frame(x)

    for output in forms().run():
        assert np.array_equal(output.numpy().reshape(2, -1), values[:, ::-1])
        output[0][...] = -1
