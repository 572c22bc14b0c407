"""The warps, against a plain NumPy version and against each other."""

from functools import reduce
from itertools import product

import numpy as np
import pytest
from specimens import guarded

import ogive as og
from ogive import fn

perspective = fn.experimental.warp_perspective
_PADS = {"replicate": "edge", "reflect": "symmetric", "reflect_101": "reflect", "wrap": "wrap"}
_MARGIN = 64


def _cubic(d):
    d = np.abs(d)
    return np.where(d < 1, 1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4))


_TAPS = {
    "nn": ([0], lambda d: np.ones_like(d)),
    "linear": ([0, 1], lambda d: 1 - np.abs(d)),
    "cubic": ([-1, 0, 1, 2], _cubic),
}


def sampled(x, positions, interpolation="linear", border="replicate", fill=0):
    """Pad `x`, whose last axis is channels, and sum its weighted pixels around (x, y, z)."""
    pads = [(_MARGIN if len(positions) == 2 else 16,) * 2] * len(positions) + [(0, 0)]
    padded = np.pad(x.astype(np.float64), pads, _PADS.get(border, "edge"))
    if border == "constant":
        padded = np.where(np.pad(np.ones(x.shape, bool), pads), padded, fill)
    indices = np.array(positions[::-1]) + pads[0][0] - 0.5 * (interpolation != "nn")
    taps, weigh = _TAPS[interpolation]
    total = 0
    for tap in product(taps, repeat=len(indices)):
        cells = [np.floor(index).astype(int) + i for index, i in zip(indices, tap, strict=True)]
        total += weigh(indices - cells).prod(axis=0)[..., None] * padded[tuple(cells)]
    return total


def mapped(matrix, size):
    """Return `matrix` times the centre of each pixel."""
    centres = [*(np.indices(size)[::-1] + 0.5), np.ones(size)]
    return np.tensordot(matrix, centres, 1)


def noise(shape, dtype="uint8", seed=0):
    low = -100 if np.dtype(dtype).kind in "if" else 0
    return np.random.default_rng(seed).integers(low, low + 228, shape).astype(dtype)


def assert_near(found, exact):
    if found.dtype.kind == "f":
        tolerance = {2: 0.2, 4: 3e-3, 8: 1e-10}[found.itemsize]
    else:
        limits = np.iinfo(found.dtype)
        exact, tolerance = exact.clip(limits.min, limits.max), 0.503
    np.testing.assert_allclose(found.astype(np.float64), exact, rtol=0, atol=tolerance)


# Its numbers are exact in float32, and no position is on the border of two pixels.
SKEW = np.array([[0.75, 0.4375, -5.015625], [-0.3125, 1.125, 1.015625]])


@pytest.mark.parametrize(
    ("dtype", "channels", "interpolation", "fills", "output"),
    [
        *[("uint8", channels, "linear", channels != 2, None) for channels in (1, 2, 3, 4, 7)],
        *[("uint8", channels, "nn", channels != 4, None) for channels in (1, 3, 4)],
        ("uint8", 3, "linear", False, None),
        ("uint8", 3, "nn", True, "float32"),
        ("uint8", 3, "linear", True, "float16"),
        ("int8", 3, "linear", True, None),
        ("uint16", 3, "linear", True, None),
        ("int16", 2, "linear", False, "uint8"),
        ("float16", 4, "linear", True, None),
        ("float32", 1, "linear", True, None),
        ("float32", 3, "linear", True, None),
        ("float32", 3, "nn", True, None),
        ("int32", 2, "linear", True, None),
        ("float64", 19, "linear", True, None),
    ],
)
def test_affine_in_any_memory(dtype, channels, interpolation, fills, output):
    """Flips and gaps change no bit, and nothing is read outside the array."""
    x, fill = noise((13, 21, channels), dtype), np.arange(channels) * 5 + 7
    arguments = {"matrix": SKEW, "size": [17, 29], "interp_type": interpolation, "dtype": output}
    arguments["fill_value"] = fill if fills else None
    found = fn.warp_affine(x, **arguments)
    border = "constant" if fills else "replicate"
    assert_near(found, sampled(x, mapped(SKEW, (17, 29)), interpolation, border, fill))
    for down, across, at_end in product((1, -1), (1, -1), (False, True)):
        view = guarded(x[::down, ::across].copy(), at_end)[::down, ::across]
        np.testing.assert_array_equal(fn.warp_affine(view, **arguments), found)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_neither_strides_nor_the_rest_of_the_batch_change_a_bit(dtype):
    x = noise((13, 21, 3), dtype)
    arguments = {"matrix": SKEW * 1.01, "fill_value": 9}
    expected = fn.warp_affine(x, **arguments)
    spaced = np.concatenate([x, x[..., :1]], axis=2)[..., :3]
    for view in spaced, np.asfortranarray(x), x.swapaxes(0, 1).copy().swapaxes(0, 1):
        np.testing.assert_array_equal(fn.warp_affine(guarded(view, True), **arguments), expected)
    for other in (1, 1, 3), (2, 5000, 3), (4, 9, 2), (0, 4, 3):
        batch = og.Batch([noise(other, dtype), x], "HWC")
        np.testing.assert_array_equal(fn.warp_affine(batch, **arguments)[1], expected)
    planar = og.Batch([x.transpose(2, 0, 1).copy()], "CHW")
    np.testing.assert_array_equal(
        fn.warp_affine(planar, **arguments)[0].transpose(1, 2, 0), expected
    )


@pytest.mark.parametrize("interpolation", ["nn", "linear"])
@pytest.mark.parametrize(
    "shape", [(1, 1, 3), (1, 2, 3), (1, 9, 3), (9, 1, 3), (2, 2, 1), (1, 3, 1)]
)
def test_thin_images(shape, interpolation):
    x, matrix = noise(shape), SKEW / 4
    for at_end in False, True:
        found = fn.warp_affine(
            guarded(x, at_end),
            matrix=matrix,
            size=[20, 40],
            interp_type=interpolation,
            fill_value=3,
        )
        assert_near(found, sampled(x, mapped(matrix, (20, 40)), interpolation, "constant", 3))


def test_planes_have_their_own_fill():
    x, fill = noise((2, 3, 9, 11)), [5, 60, 200]
    found = fn.warp_affine(og.Batch([x], "FCHW"), matrix=SKEW, fill_value=fill)[0]
    for own, frame in zip(found, x.transpose(0, 2, 3, 1), strict=True):
        exact = sampled(frame, mapped(SKEW, (9, 11)), "linear", "constant", fill)
        assert_near(own.transpose(1, 2, 0), exact)


@pytest.mark.parametrize(
    ("dtype", "channels", "interpolation", "fill"),
    [
        ("uint8", 3, "linear", 9),
        ("uint8", 3, "linear", None),
        ("uint8", 1, "nn", 9),
        ("float32", 3, "linear", 9),
        ("float64", 19, "linear", 9),
    ],
)
def test_shifted_rows(dtype, channels, interpolation, fill):
    """Only rows that are contiguous take the quicker way, so a mirrored view is its oracle."""
    x, rng = noise((5, 75, channels), dtype), np.random.default_rng(1)
    matrices = np.tile(np.eye(2, 3), (48, 1, 1))
    matrices[:, :, 2] = rng.uniform(-1, 1, (48, 2)) * [40, 3]
    matrices[::2, 0, 2] //= 1
    matrices[::3, 1, 2] //= 1
    matrices[24:, 0, 1] = rng.uniform(-1, 1, 24)
    matrices[0] = np.eye(2, 3)
    arguments = {"interp_type": interpolation, "fill_value": fill, "size": [6, 83]}
    views = x[:, ::-1].copy()[:, ::-1], guarded(x, False), guarded(x, True)
    general, *quick = (
        np.array(
            list(fn.warp_affine(og.Batch([view] * 48, "HWC"), og.Batch(matrices), **arguments))
        )
        for view in views
    )
    np.testing.assert_array_equal(quick, [general] * 2)
    border = "replicate" if fill is None else "constant"
    for found, matrix in zip(general, matrices, strict=True):
        assert_near(found, sampled(x, mapped(matrix, (6, 83)), interpolation, border, fill))


@pytest.mark.parametrize("interpolation", ["nn", "linear"])
def test_volumes(interpolation):
    x = noise((5, 7, 11, 3))
    matrix = np.eye(3, 4) + noise((3, 4), "int8") // 8 / 32 + np.array([0, 0, 0, 1 / 128])
    exact = sampled(x, mapped(matrix, x.shape[:3]), interpolation, "constant", 7)
    for step, at_end in product((1, -1), (False, True)):
        volume = og.Batch([guarded(x[::step].copy(), at_end)[::step]], "DHWC")
        found = fn.warp_affine(volume, matrix=matrix, interp_type=interpolation, fill_value=7)
        assert_near(found[0], exact)


@pytest.mark.parametrize(
    ("border", "interpolation", "dtype"),
    [
        *[(border, "linear", "uint8") for border in ("constant", *_PADS)],
        ("constant", "cubic", "float64"),
        ("reflect_101", "cubic", "float64"),
        ("reflect", "cubic", "uint8"),
    ],
)
def test_perspective(border, interpolation, dtype):
    x, matrix = noise((9, 12, 1), dtype), np.array([[1.7, 0.4, -20], [-0.5, 1.6, -4], [0.01, 0, 1]])
    arguments = {"interp_type": interpolation, "border_mode": border, "fill_value": 40}
    found = perspective(guarded(x, True), matrix=matrix, size=[20, 33], **arguments)
    positions = mapped(matrix, (20, 33))
    assert_near(found, sampled(x, positions[:2] / positions[2], interpolation, border, 40))
    for scale in 2.0**200, -(2.0**-200):
        scaled = perspective(x, matrix=matrix * scale, size=[20, 33], **arguments)
        np.testing.assert_array_equal(scaled, found)


def test_perspective_breaks_ties_towards_the_even_pixel():
    row = np.arange(8, dtype=np.uint8)[None]
    found = perspective(row, matrix=[1, 0, 0.5, 0, 1, 0, 0, 0, 1], interp_type="nn")
    assert found[0, :7].tolist() == np.rint(np.arange(7) + 0.5).tolist()


def test_water_and_sphere():
    x = noise((15, 22, 3))
    batch, mask = og.Batch([x, x], "HWC"), og.Batch(np.array([1, 0]))
    rows, columns = np.indices(x.shape[:2])
    waves = columns + 2 * np.sin(0.3 * rows + 1), rows + 3 * np.cos(0.2 * columns - 1)
    arguments = {
        "ampl_x": 2,
        "ampl_y": 3,
        "freq_x": 0.3,
        "freq_y": 0.2,
        "phase_x": 1,
        "phase_y": -1,
    }
    across, down = columns + 0.5 - 11, rows + 0.5 - 7.5
    scale = np.hypot(across, down) / 11
    bulge = 11 + across * scale, 7.5 + down * scale
    for operator, own, positions in (fn.water, arguments, waves), (fn.sphere, {}, bulge):
        found = operator(batch, mask=mask, interp_type="linear", fill_value=9, **own)
        assert_near(found[0], sampled(x, positions, "linear", "constant", 9))
        np.testing.assert_array_equal(found[1], x)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_right_angles_only_move_pixels(dtype):
    x = noise((9, 14, 3), dtype)
    if dtype == "float32":
        x[2, 3], x[8, 12], x[0, 1] = np.nan, np.inf, 3e38
    quarters = np.arange(-4, 6)
    found = fn.rotate(og.Batch([x] * 10, "HWC"), angle=og.Batch(90 * quarters), fill_value=np.nan)
    for own, count in zip(found, quarters, strict=True):
        np.testing.assert_array_equal(own, np.rot90(x, count))


def test_nearest_keeps_every_bit():
    x = np.arange(12).reshape(3, 4) + (1 << 62)
    for values in x, x % 3 == 0:
        np.testing.assert_array_equal(
            fn.rotate(values, angle=90, interp_type="nn"), np.rot90(values)
        )


def test_a_volume_turns_about_its_axis():
    x = noise((4, 5, 9, 1))
    found = fn.rotate(og.Batch([x], "DHWC"), angle=120, axis=[1e-200] * 3)[0]
    np.testing.assert_array_equal(found, x.transpose(1, 2, 0, 3))


def test_a_long_image_is_placed_precisely():
    row = (np.arange(70_000) % 2 * 200).astype(np.uint8)[None].repeat(2, axis=0)
    found = fn.warp_affine(row, matrix=[1, 0, 0.005, 0, 1, 0])
    assert (found[:, :-1] == np.where(row, 199, 1)[:, :-1]).all()


def test_a_large_image_is_cut_into_jobs_without_seams():
    x = noise((700, 1100, 3))
    np.testing.assert_array_equal(fn.rotate(x, angle=90), np.rot90(x))


def test_the_inverse_map_undoes_the_forward_one():
    x, square = noise((13, 21, 3)), np.vstack([SKEW, [0, 0, 1]])
    found = fn.warp_affine(x, np.linalg.inv(square)[:2], inverse_map=False)
    assert_near(found, sampled(x, mapped(SKEW, x.shape[:2])))


def test_the_fill_value_has_the_outputs_dtype():
    x = noise((9, 9, 3))
    arguments = {"matrix": [1, 0, 99, 0, 1, 0], "fill_value": [-1.5, 2.5, 300]}
    assert fn.warp_affine(x, **arguments)[0, 0].tolist() == [0, 3, 255]
    assert fn.warp_affine(x, **arguments, dtype="float16")[0, 0].tolist() == [-1.5, 2.5, 300]


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (fn.warp_affine, {}),
        (fn.warp_affine, {"fill_value": 7}),
        (fn.warp_affine, {"fill_value": 7, "interp_type": "nn"}),
        (perspective, {"border_mode": "wrap"}),
        (perspective, {"border_mode": "reflect_101"}),
        (perspective, {"border_mode": "reflect", "interp_type": "cubic"}),
    ],
)
def test_wild_positions_read_only_the_image(operator, arguments):
    """Sums of infinities and divisions of 0 by 0 make NaN positions from finite matrices."""
    numbers = [0, 0, 1, -1, 3e9, -3e9, 2.0**31, 1e19, 3e38, -3e38, 1e308, -1e308, 1e-320]
    rows, channels = (3, 1) if operator is perspective else (2, 3)
    matrices = og.Batch(np.random.default_rng(0).choice(numbers, (300, rows, 3)))
    for at_end in False, True:
        x = guarded(np.full((9, 11, channels), 7, np.uint8), at_end)
        found = operator(og.Batch([x] * 300, "HWC"), matrices, **arguments)
        assert all((sample == 7).all() for sample in found)


def test_wild_waves_give_the_fill_value():
    x = guarded(noise((9, 11, 3)), True)
    found = fn.water(x, ampl_x=1e300, freq_x=1e300, interp_type="linear", fill_value=5)
    assert (found == 5).all()


def test_frames_share_the_canvas_that_holds_them_all():
    x = noise((2, 8, 14, 3))
    found = fn.rotate(og.Batch([x], "FHWC"), angle=og.Batch([np.array([0, 90])], "F"), fill_value=0)
    np.testing.assert_array_equal(found[0][0], np.pad(x[0], [(3, 3), (0, 0), (0, 0)]))
    np.testing.assert_array_equal(found[0][1], np.pad(np.rot90(x[1]), [(0, 0), (3, 3), (0, 0)]))


@pytest.mark.parametrize("shape", [(0, 4, 3), (4, 0, 3), (4, 4, 0)])
def test_empty_samples_stay_empty(shape):
    x = np.zeros(shape, np.uint8)
    results = fn.rotate(x, angle=30), fn.warp_affine(x, matrix=SKEW), fn.water(x), fn.sphere(x)
    assert [result.size for result in results] == [0] * 4


def test_a_warp_shares_a_pass_with_its_neighbours():
    images = noise((4, 30, 40, 3))
    steps = [
        lambda x: fn.crop(x, crop=[20, 24]),
        fn.flip,
        lambda x: fn.rotate(x, angle=20, fill_value=0),
        lambda x: fn.crop_mirror_normalize(x, mean=100, std=50),
    ]

    def chained(x):
        return reduce(lambda x, step: step(x), steps, x)

    graph = og.pipeline_def(lambda: chained(fn.external_source([images], layout="HWC")))
    pipeline = graph(batch_size=4, threads=1)
    np.testing.assert_array_equal(list(pipeline.run()[0]), list(chained(og.Batch(images, "HWC"))))
    assert "warp: crop, flip, rotate -> map: crop_mirror_normalize" in pipeline.explain()


_PAIR = og.Batch(noise((2, 4, 5, 3)), "HWC")
_VOLUME = og.Batch(noise((1, 3, 4, 5, 3)), "DHWC")
_FLAT = og.Batch(np.array([np.eye(3), np.arange(0.1, 1, 0.1).reshape(3, 3)]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: fn.warp_affine(_PAIR, og.Batch([SKEW, SKEW[[0, 0]]]), inverse_map=False),
            "warp_affine: sample 1: matrix .* is singular",
        ),
        (
            lambda: perspective(_PAIR, _FLAT, inverse_map=False),
            "warp_perspective: sample 1: matrix .* is singular",
        ),
        (
            lambda: fn.rotate(_PAIR, angle=og.Batch(np.array([0, np.nan]))),
            "rotate: sample 1: angle must be finite",
        ),
        (lambda: fn.warp_affine(_PAIR, matrix=SKEW * np.inf), "matrix must be finite"),
        (lambda: fn.warp_affine(_PAIR, matrix=SKEW.T), r"shape \(2, 3\), not \(3, 2\)"),
        (lambda: fn.warp_affine(_VOLUME, matrix=SKEW), "must hold 12 numbers, not 6"),
        (lambda: fn.warp_affine(_PAIR), "give the matrix once"),
        (lambda: fn.warp_affine(_PAIR, SKEW, matrix=SKEW), "give the matrix once"),
        (lambda: fn.rotate(_VOLUME, angle=1), "needs an axis"),
        (lambda: fn.rotate(_VOLUME, angle=1, axis=[0, 0, 0]), "give a direction"),
        (lambda: fn.rotate(_PAIR, angle=1, size=[0, 4]), "size must be positive"),
        (lambda: fn.rotate(_PAIR, angle=1, size=[1e6, 1e6]), "past the limit"),
        (lambda: fn.rotate(_PAIR, angle=1, interp_type="cubic"), "interp_type"),
        (lambda: fn.rotate(_PAIR, angle=1, fill_value=[1, 2]), "2 values for 3 channels"),
        (lambda: fn.rotate(np.zeros((0, 4, 3)), angle=1, size=[2, 2]), "cannot be warped"),
        (lambda: fn.rotate(og.Batch(noise((1, 4, 5, 3)), "WHC"), angle=1), "must end with HW"),
        (lambda: fn.sphere(_VOLUME), "must not be a volume"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(og.OgiveError, match=message):
        call()
