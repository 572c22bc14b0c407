"""Operators against NumPy, in the two styles of DALI's programs: classes and `pipeline_def`."""

import itertools
from functools import partial

import numpy as np
import pytest

import ogive as og
import ogive.compat.dali.fn as fn
import ogive.compat.dali.ops as ops
import ogive.compat.dali.types as types
from ogive.compat.dali import math
from ogive.compat.dali.pipeline import Pipeline, pipeline_def

pytestmark = pytest.mark.filterwarnings("ignore:ogive runs")
SIZE = 3
OUTSIDE = "Slice can't be placed out of bounds with current policy."


def noise(shape, dtype=np.uint8):
    """Yield the same endless batches for the same arguments."""
    rng = np.random.default_rng(5)
    top = 1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
    while True:
        yield [(rng.random(shape) * top).astype(dtype) for _ in range(SIZE)]


class Fed(Pipeline):
    """Feeds batches in `iter_setup` to `graph`, which is a function of one node."""

    def __init__(self, graph, batches, layout, device="cpu", **options):
        super().__init__(SIZE, 2, 0, 77, **options)
        self.graph, self.batches, self.layout, self.device = graph, batches, layout, device
        self.source = ops.ExternalSource()

    def define_graph(self):
        self.data = self.source()
        return self.graph(self.data.gpu() if self.device == "gpu" else self.data)

    def iter_setup(self):
        self.feed_input(self.data, next(self.batches), layout=self.layout)


def in_python(function, batches, layout, output_layout=None):
    graph = ops.PythonFunction(function=function, output_layouts=output_layout)
    return Fed(graph, batches, layout, exec_async=False, exec_pipelined=False)


def assert_agree(one, other, atol=0, layout=None):
    one.build()
    other.build()
    for _ in range(3):
        (ours,), (theirs,) = one.run(), other.run()
        assert len(ours) == len(theirs) == SIZE
        assert layout is None or ours.layout() == theirs.layout() == layout
        for i in range(SIZE):
            a, b = ours.as_cpu().at(i), np.array(theirs[i])
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=0, atol=atol)


def assert_like(graph, function, shape, layout, dtype=np.uint8, atol=0, out=None, device="cpu"):
    ours = Fed(graph, noise(shape, dtype), layout, device)
    assert_agree(ours, in_python(function, noise(shape, dtype), layout, out), atol, out)


def saturated(x, dtype):
    if np.dtype(dtype).kind != "f":
        x = np.clip(np.trunc(x + np.copysign(0.5, x)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x.astype(dtype)


def cropped(x, layout, sizes, positions):
    index = [slice(None)] * x.ndim
    for letter, size in sizes.items():
        axis = layout.index(letter)
        start = int(positions[letter] * (x.shape[axis] - size) + 0.5)
        index[axis] = slice(start, start + size)
    return x[tuple(index)]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("make", "function", "atol"),
    [
        (partial(ops.Cast, dtype=types.FLOAT), np.float32, 0),
        (partial(ops.Crop, crop=(4, 6), crop_pos_x=0, crop_pos_y=1), lambda x: x[4:, :6], 0),
        (ops.Flip, lambda x: x[:, ::-1], 0),
        (partial(ops.Transpose, perm=(1, 0, 2)), lambda x: x.swapaxes(0, 1), 0),
        (
            partial(ops.Resize, resize_x=24, resize_y=16, interp_type=types.INTERP_NN),
            lambda x: x.repeat(2, 0).repeat(2, 1),
            0,
        ),
        (
            partial(ops.CropMirrorNormalize, std=255.0, output_layout=types.NHWC),
            lambda x: np.float32(x / 255),
            1e-6,
        ),
    ],
)
def test_ten_channels(device, make, function, atol):
    assert_like(make(device=device), function, (8, 12, 10), "HWC", atol=atol, device=device)


@pytest.mark.parametrize(
    ("layout", "axes", "fill", "regions"),
    [
        ("HWC", {"axis_names": "HW"}, 0, [np.s_[1:4, 2:7]]),
        ("HWC", {"axes": (1, 0), "axis_names": None}, (3, 4, 5), [np.s_[2:7, 1:4]]),
        ("CHW", {"axis_names": "HW", "axes": None}, 9, [np.s_[:, 1:4, 2:7]]),
        ("HWC", {"axis_names": "H"}, 9, [np.s_[1:4], np.s_[2:7]]),
    ],
)
def test_erase(layout, axes, fill, regions):
    def erase(x):
        for region in regions:
            x[region] = fill
        return x

    graph = ops.Erase(anchor=(1, 2), shape=(3, 5), fill_value=fill, **axes)
    shape = (8, 10, 3) if layout == "HWC" else (3, 8, 10)
    assert_like(graph, erase, shape, layout, np.float32, out=layout)


@pytest.mark.parametrize(("of_anchor", "of_shape"), [(True, True), (True, False), (False, True)])
def test_erase_by_fractions(of_anchor, of_shape):
    by_fractions = ops.Erase(
        anchor=(0.25, 0.5) if of_anchor else (2, 8),
        shape=(0.5, 0.25) if of_shape else (4, 4),
        normalized_anchor=of_anchor,
        normalized_shape=of_shape,
        axis_names="HW",
    )
    by_cells = ops.Erase(anchor=(2, 8), shape=(4, 4), axis_names="HW")
    assert_agree(*(Fed(x, noise((8, 16, 3), np.float32), "HWC") for x in (by_fractions, by_cells)))


def factors():
    return [fn.random.uniform(range=(0.2, 1.8), seed=seed) for seed in (1, 2)]


@pipeline_def(num_threads=2, device_id=0, seed=3)
def adjusted(batches, operator, names, constants):
    drawn = dict(zip(("brightness", "contrast"), factors(), strict=True))
    return operator(fn.external_source(batches), **{x: drawn[x] for x in names}, **constants)


PAIRS = [
    (types.UINT8, types.UINT8),
    (types.UINT8, types.FLOAT),
    (types.INT16, types.UINT8),
    (types.FLOAT, types.FLOAT),
]


@pytest.mark.parametrize(("given", "wanted"), PAIRS)
@pytest.mark.parametrize(("shape", "centred"), [((6, 5, 3), True), ((2, 6, 5, 3), False)])
def test_brightness_contrast(given, wanted, shape, centred):
    source, target = types.to_numpy_type(given), types.to_numpy_type(wanted)
    top = 1 if given == types.FLOAT else np.iinfo(source).max
    centre = 0.4 * top if centred else 0.5 if top == 1 else (top + 1) / 2

    def formula(x, brightness, contrast):
        return saturated(brightness * (centre + contrast * (x.astype(float) - centre)), target)

    @pipeline_def(num_threads=1, device_id=None, exec_async=False, exec_pipelined=False)
    def reference():
        images = fn.external_source(source=noise(shape, source))
        return fn.python_function(images, *factors(), function=formula)

    ours = adjusted(
        noise(shape, source),
        fn.brightness_contrast,
        ["brightness", "contrast"],
        {"contrast_center": centre if centred else None, "dtype": wanted},
        batch_size=SIZE,
    )
    assert_agree(ours, reference(batch_size=SIZE), 1e-4 if wanted == types.FLOAT else 1)


@pytest.mark.parametrize(("given", "wanted"), PAIRS)
@pytest.mark.parametrize("name", ["brightness", "contrast"])
def test_brightness_and_contrast_alone_equal_both(given, wanted, name):
    constants = {"dtype": wanted} | ({"contrast_center": 0.4} if name == "contrast" else {})
    pipes = [
        adjusted(
            noise((6, 5, 3), types.to_numpy_type(given)), x, [name], constants, batch_size=SIZE
        )
        for x in (getattr(fn, name), fn.brightness_contrast)
    ]
    assert_agree(*pipes)


def test_color_twist():
    yiq = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])

    def formula(x, hue, saturation, brightness, contrast):
        c, s = saturation * np.cos(np.radians(hue)), saturation * np.sin(np.radians(hue))
        matrix = np.linalg.inv(yiq) @ [[1, 0, 0], [0, c, s], [0, -s, c]] @ yiq
        return saturated(brightness * (contrast * (x @ matrix.T) + 128 * (1 - contrast)), np.uint8)

    def drawn():
        ranges = {"hue": (-20, 20), "saturation": (0, 1), "brightness": (0, 2), "contrast": (0, 2)}
        return {k: ops.Uniform(range=x, seed=len(k) + x[1])() for k, x in ranges.items()}

    ours, theirs = ops.ColorTwist(image_type=types.RGB), ops.PythonFunction(formula)
    graphs = lambda x: ours(x, **drawn()), lambda x: theirs(x, *drawn().values())
    assert_agree(*(Fed(graph, noise((9, 7, 3)), "HWC") for graph in graphs), atol=1)


POSITIONS = {"D": 0.1, "F": 0.1, "H": 0.2, "W": 0.3}
CROP = {"crop_pos_z": 0.1, "crop_pos_y": 0.2, "crop_pos_x": 0.3, "crop_h": 5, "crop_w": 6}
EXTENTS = {"F": 11, "D": 11, "H": 12, "W": 14, "C": 3}


def shape_of(layout, **sizes):
    return tuple((EXTENTS | sizes)[letter] for letter in layout)


@pytest.mark.parametrize(
    ("layout", "depth"),
    [(types.NHWC, ""), (types.NFHWC, ""), ("DHWC", "D"), ("CDHW", "D"), ("FCHW", "F")],
)
def test_crop(layout, depth):
    sizes = {"H": 5, "W": 6} | dict.fromkeys(depth, 4)
    graph = ops.Crop(**CROP, crop_d=4 if depth else None, image_type=types.RGB)
    function = partial(cropped, layout=layout, sizes=sizes, positions=POSITIONS)
    assert_like(graph, function, shape_of(layout), layout, out=layout)


@pytest.mark.parametrize("layout", ["FHWC", "FCHW"])
@pytest.mark.parametrize("normalized", [False, True])
def test_depth_crops_frames(layout, normalized):
    make = partial(ops.CropMirrorNormalize, output_layout="FCHW") if normalized else ops.Crop
    pipe = Fed(make(**CROP, crop_d=4), noise(shape_of(layout)), layout)
    pipe.build()
    out = pipe.run()[0]
    wanted = shape_of("FCHW" if normalized else layout, F=4, H=5, W=6)
    assert [out.at(i).shape for i in range(SIZE)] == [wanted] * SIZE


@pytest.mark.parametrize(
    ("layout", "output_layout", "spelling", "dtype", "scale", "shift", "pads"),
    [
        (types.NHWC, types.NCHW, "output_dtype", types.FLOAT, None, None, False),
        ("HWC", "HWC", "output_dtype", types.FLOAT16, None, None, True),
        ("HWC", "CHW", "dtype", types.UINT8, 60.0, 128.0, True),
        ("FHWC", "FCHW", "dtype", types.INT8, 50.0, -3.0, False),
        ("DHWC", "CDHW", "dtype", types.FLOAT, 2.0, 1.0, True),
    ],
)
def test_crop_mirror_normalize(layout, output_layout, spelling, dtype, scale, shift, pads):
    mean, std = [120.0, 110.0, 100.0], [60.0, 55.0, 50.0]
    sizes = {"H": 5, "W": 6} | ({"D": 4} if "D" in layout else {})
    pattern = [0, 1, 1, 0, 1]
    flips, expected = itertools.cycle(pattern), itertools.cycle(pattern)

    def formula(x):  # It counts on being called once for each sample, in order.
        x = (cropped(x, layout, sizes, POSITIONS) - mean) / std * (scale or 1) + (shift or 0)
        x = np.flip(x, layout.index("W")) if next(expected) else x
        x = np.concatenate([x, np.zeros_like(x[..., : int(pads)])], axis=-1)
        return saturated(x.transpose([*map(layout.index, output_layout)]), numpy_type)

    numpy_type = types.to_numpy_type(dtype)
    operator = ops.CropMirrorNormalize(
        **CROP | {spelling: dtype},
        crop_d=sizes.get("D"),
        output_layout=output_layout,
        mean=mean,
        std=std,
        scale=scale,
        shift=shift,
        pad_output=pads,
    )
    mirror = fn.external_source(lambda: np.int32(next(flips)), batch=False)
    atol = {types.FLOAT: 1e-5, types.FLOAT16: 2e-3}.get(dtype, 1)
    graph = partial(operator, mirror=mirror)
    assert_like(graph, formula, shape_of(layout), layout, atol=atol, out=output_layout)


@pytest.mark.parametrize("table", [{}, {0: 0.1, 200: 0.99}, {i: i**0.5 for i in range(256)}])
def test_lookup_table(table):
    given = {"keys": list(table), "values": list(table.values())} if table else {}
    graph = ops.LookupTable(output_dtype=types.FLOAT, default_value=0.5, **given)
    function = np.vectorize(lambda x: table.get(x, 0.5), [np.float32])
    assert_like(graph, function, (9, 8, 3), types.NHWC)


def test_natural_logarithm():
    assert_like(math.log, np.log, (4, 30), "", np.float32, atol=1e-5)


def test_cast_through_float16_is_exact():
    half, single = ops.Cast(dtype=types.FLOAT16), ops.Cast(dtype=types.FLOAT)
    graphs = lambda x: single(half(x)), single
    assert_agree(*(Fed(graph, noise((9, 8, 3)), "HWC") for graph in graphs))


@pytest.mark.parametrize("layout", ["HWC", "CHW", "FHWC", "DHWC", "FCDHW"])
def test_flip(layout):
    def coins():
        return [ops.CoinFlip(seed=seed)() for seed in (1, 2, 3)]

    def formula(x, *flips):
        chosen = [c for c, flip in zip("WHD", flips, strict=True) if flip and c in layout]
        return np.flip(x, [*map(layout.index, chosen)])

    def ours(x):
        horizontal, vertical, depthwise = coins()
        return ops.Flip()(x, horizontal=horizontal, vertical=vertical, depthwise=depthwise)

    graphs = ours, lambda x: ops.PythonFunction(function=formula)(x, *coins())
    assert_agree(*(Fed(x, noise(shape_of(layout, F=2, D=3)), layout) for x in graphs))


@pytest.mark.parametrize(("layout", "points"), [("x", 4), ("xy", 4), ("xyz", 4), ("xy", 0)])
def test_coord_flip(layout, points):
    centres = {"center_x": 0.5, "center_y": 0.25, "center_z": 0.75}

    def graph(x):
        coins = {f"flip_{letter}": ops.random.CoinFlip(probability=0.5)() for letter in layout}
        return [x, ops.CoordFlip(layout=layout, **centres)(x, **coins), *coins.values()]

    pipe = Fed(graph, noise((points, len(layout)), np.float32), "")
    for _ in range(4):
        given, flipped, *coins = pipe.run()
        for i in range(SIZE):
            mirrored = 2 * np.array([*centres.values()][: len(layout)]) - given.at(i)
            expected = np.where([coin.at(i) for coin in coins], mirrored, given.at(i))
            np.testing.assert_allclose(flipped.at(i), expected, atol=1e-7)


def sliced(x, fractions, policy, fill=None):
    anchor, shape = np.float32([-0.25, -0.5]), np.float32([1.5, 2])
    scales = [1 if fraction else np.float32([8, 12]) for fraction in fractions]
    sources = [
        fn.external_source([x * scale], batch=False, cycle=True)
        for x, scale in zip((anchor, shape), scales, strict=True)
    ]
    operator = ops.Slice(
        axes=None,
        axis_names="HW",
        normalized_anchor=fractions[0],
        normalized_shape=fractions[1],
        out_of_bounds_policy=policy,
        fill_values=fill,
    )
    return operator(x, *sources), x, *sources


FRACTIONS = list(itertools.product([False, True], repeat=2))


@pytest.mark.parametrize("fractions", FRACTIONS)
@pytest.mark.parametrize(
    ("policy", "fill"), [("pad", None), ("pad", (7, 80, 201)), ("trim_to_shape", None)]
)
def test_slice_past_the_edges(fractions, policy, fill):
    graph = partial(sliced, fractions=fractions, policy=policy, fill=fill)
    out, given, anchors, _ = Fed(graph, noise((8, 12, 3)), "HWC").run()
    assert len(out) == len(anchors) == SIZE
    for i in range(SIZE):
        expected = np.array(given[i])
        if policy == "pad":
            expected = np.full((12, 24, 3), fill or 0)
            expected[2:10, 6:18] = given[i]
        np.testing.assert_array_equal(np.array(out[i]), expected)


@pytest.mark.parametrize(
    "graph",
    [
        *(partial(sliced, fractions=x, policy="error") for x in FRACTIONS),
        ops.Crop(crop=(16, 24), out_of_bounds_policy="error"),
        ops.CropMirrorNormalize(crop_h=16, crop_w=24, mean=[127.0], std=[127.0], pad_output=True),
    ],
)
def test_a_window_past_the_edges_fails_at_the_first_run(graph):
    pipe = Fed(graph, noise((8, 12, 3)), "HWC")
    pipe.build()
    with pytest.raises(RuntimeError, match=OUTSIDE) as caught:
        pipe.run()
    assert isinstance(caught.value, og.OgiveError)


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("ending", [StopIteration, KeyError])
def test_a_callback_of_samples_ends_with_its_own_exception(ragged, ending):
    def sample(info):
        if info.idx_in_epoch >= 7:
            raise ending
        return np.full((2, 1 + info.idx_in_epoch * ragged), info.idx_in_epoch, np.int16)

    pipe = Pipeline(SIZE, 2, None, py_num_workers=2, py_start_method="spawn")
    pipe.set_outputs(fn.external_source(sample, batch=False, parallel=True))
    for _ in range(2 if ending is StopIteration else 1):
        assert [np.array(x)[0, 0] for _ in range(2) for x in pipe.run()[0]] == [*range(6)]
        with pytest.raises(ending):
            pipe.run()
        pipe.reset()
