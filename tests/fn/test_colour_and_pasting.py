"""What DALI's recorded outputs cannot show of the operators for colour, pasting and resizing."""

import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive import fn
from ogive.core.errors import MissingExtraError, OgiveError
from ogive.kernels.compiler import machine


def pixels(*shape, dtype="u1", seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def test_grey_is_the_exactly_rounded_sum():
    image = pixels(40, 130, 3)
    image[0, :2] = [[255], [0]]
    exact = (image @ np.array([9798, 19235, 3735]) + 2**14) >> 15
    planes = og.Batch([image[..., ::-1].transpose(2, 0, 1)], "CHW")
    grey = fn.color_space_conversion(image, image_type="rgb", output_type="gray")
    assert_array_equal(grey[..., 0], exact)
    assert_array_equal(
        fn.color_space_conversion(planes, image_type="bgr", output_type="gray")[0][0], exact
    )


def test_conversions_in_a_row_equal_separate_calls():
    def chain(x):
        x = fn.color_space_conversion(fn.hue(x, hue=30), image_type="rgb", output_type="gray")
        x = fn.color_space_conversion(x, image_type="gray", output_type="ycbcr")
        x = fn.color_space_conversion(x, image_type="ycbcr", output_type="ycbcr")
        return fn.paste(fn.grid_mask(x, tile=4), ratio=1.5, fill_value=[1, 2, 3])

    images = pixels(2, 6, 20, 3)
    graph = og.pipeline_def(lambda: chain(fn.external_source([images], layout="HWC")), batch_size=2)
    for own, other in zip(graph().run()[0], chain(og.Batch(images, "HWC")), strict=True):
        assert_array_equal(own, other)


def test_the_grid_is_the_same_in_every_frame_and_channel():
    clip = np.full((2, 3, 9, 20), np.nan, np.float32)
    masked = fn.grid_mask(og.Batch([clip], "FCHW"), tile=8, ratio=0.25, shift_y=3)[0]
    y, x = np.indices((9, 20))
    assert_array_equal(masked, np.where(((y - 3) % 8 < 2) & (x % 8 < 2), 0, clip))


def pasted(clips, ids, starts, sizes, places, canvas):
    out = np.zeros((len(clips[0]), *canvas, 3), np.float32)
    for frame, region in np.ndindex(places.shape[:2]):
        (y, x), (h, w), (top, left) = starts[region], sizes[region], places[frame, region]
        out[frame, top : top + h, left : left + w] = clips[ids[region]][frame, y : y + h, x : x + w]
    return out


def test_later_regions_cover_earlier_ones_in_each_frame():
    rng = np.random.default_rng(0)
    clips = [pixels(3, 30, width, 3, seed=width) for width in (40, 33, 30)]
    ids = [rng.integers(0, 3, count) for count in (6, 0, 1)]
    starts, sizes = ([rng.integers(0, most, (len(x), 2)) for x in ids] for most in (8, 23))
    places = [rng.integers(0, 15, (3, len(x), 2)) for x in ids]
    given = {"in_ids": ids, "in_anchors": starts, "shapes": sizes, "out_anchors": places}

    def graph():
        x = fn.flip(fn.external_source([clips], layout="FHWC"))
        nodes = {
            name: fn.external_source([values], layout="F**" if values is places else "")
            for name, values in given.items()
        }
        return fn.multi_paste(x, **nodes, output_size=[36, 37], dtype="float32")

    flipped = [clip[:, :, ::-1] for clip in clips]
    found = og.pipeline_def(graph, batch_size=3)().run()[0]
    for own, *arguments in zip(found, *given.values(), strict=True):
        assert_array_equal(own, pasted(flipped, *arguments, (36, 37)), strict=True)


def test_a_canvas_that_passes_the_caches():
    image, canvas = pixels(1500, 700, 3), np.zeros((1601, 1408, 3), np.uint8)
    canvas[:1500, :700] = canvas[101:, 650:1350] = image
    anchors = [[0, 0], [101, 650]]
    found = fn.multi_paste(image, image, out_anchors=anchors, output_size=canvas.shape)
    assert np.array_equal(found, canvas)


@pytest.mark.parametrize("layout", ["HWC", "CHW", "FHWC", "CDHW"])
def test_resize_crop_mirror_equals_its_three_steps(layout):
    extents = {"F": 2, "D": 5, "H": 13, "W": 17, "C": 3}
    x = og.Batch([pixels(*map(extents.get, layout))], layout)
    size, window = {"resize_shorter": 11, "dtype": "float32"}, {"crop": [6, 7], "crop_pos_x": 0.2}
    steps = fn.flip(fn.crop(fn.resize(x, **size), **window), depthwise=int("D" in layout))
    assert_allclose(fn.resize_crop_mirror(x, **size, **window, mirror=5)[0], steps[0], atol=2e-3)


def test_tensor_resize_takes_any_axes():
    x = pixels(2, 3, 4, 2, 3)
    found = fn.tensor_resize(x, scales=[2, -1, 3, 2], axes=[0, 1, -1, 3], interp_type="nn")
    assert_array_equal(found, x[:, ::-1].repeat(2, 0).repeat(2, 3).repeat(3, 4))


def test_tensor_resize_keeps_a_length_that_float32_cannot_hold():
    x = np.zeros((0, 2**24 + 1, 2), np.uint8)
    assert fn.tensor_resize(x, scales=2, axes=[2]).shape == (0, 2**24 + 1, 4)


def test_tensor_resize_filters_no_axis_that_stays():
    x = pixels(2, 6, 8)
    sizes = og.Batch([[6, 8], [3, 5]])
    assert_array_equal(fn.tensor_resize(og.Batch(x), sizes=sizes, interp_type="gaussian")[0], x[0])


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_bilinear_debayering_takes_the_mean_of_the_nearest_sensors(dtype):
    raw = [pixels(6, width, dtype=dtype, seed=width) for width in (4, 34, 36, 70)]
    positions = list(np.ndindex(2, 2))
    found = fn.debayer(og.Batch(raw), blue_position=og.Batch(positions))
    for own, image, (down, across) in zip(found, raw, positions, strict=True):
        y, x = np.indices(image.shape)
        colours = (y + down) % 2 + (x + across) % 2
        inner = np.zeros((4, image.shape[1] - 2, 3), int)
        for y, x, c in np.ndindex(inner.shape):
            near = image[y : y + 3, x : x + 3][colours[y : y + 3, x : x + 3] == c]
            sensed = colours[y + 1, x + 1] == c
            inner[y, x, c] = image[y + 1, x + 1] if sensed else near.mean() + 0.5
        assert_array_equal(own, np.pad(inner, [(1, 1), (1, 1), (0, 0)], "edge"))


CALLS = {
    "color_space_conversion": (3, {"image_type": "rgb", "output_type": "gray"}),
    "grid_mask": (3, {}),
    "paste": (3, {"ratio": 1, "fill_value": 0}),
    "multi_paste": (3, {"output_size": [8, 8]}),
    "resize_crop_mirror": (3, {"size": [8, 8]}),
    "tensor_resize": (3, {"sizes": [8, 8], "axes": [0, 1]}),
    "clahe": (3, {"tiles_x": 2, "tiles_y": 2, "clip_limit": 2}),
    "debayer": (1, {"blue_position": [0, 0]}),
    "jpeg_compression_distortion": (3, {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_empty_sample_changes_no_other(name):
    channels, arguments = CALLS[name]
    image = pixels(4, 6, channels)
    found = getattr(fn, name)(og.Batch([image[:0], image], "HWC"), **arguments)
    assert not found[0].any()
    assert_array_equal(found[1], getattr(fn, name)(image, **arguments))


@pytest.mark.parametrize("name", ["clahe", "jpeg_compression_distortion"])
def test_a_single_row_or_column_of_a_larger_image_works(name):
    image, call = pixels(4, 6, 3), getattr(fn, name)
    for part in image[:1, :1], image[:1, :3], image[:, :1]:
        assert_array_equal(call(part, **CALLS[name][1]), call(part.copy(), **CALLS[name][1]))


def test_clahe_equals_opencv():
    cv2, rng = pytest.importorskip("cv2"), np.random.default_rng(0)
    for seed in range(200):
        tiles = rng.integers(1, 12, 2)
        shape = rng.integers(1, 70, 2) if seed % 4 else tiles * rng.integers(1, 20, 2)
        image, limit = pixels(*shape, seed=seed) >> seed % 5, rng.choice([0, 0.01, 2, 3.7, 40, 256])
        down, across = tiles.tolist()
        found = fn.clahe(image, tiles_x=across, tiles_y=down, clip_limit=limit)
        # On some processors OpenCV fuses the multiplications and additions of the blend.
        assert_allclose(
            found,
            cv2.createCLAHE(limit, (across, down)).apply(image).astype(int),
            atol=int(platform.machine() != "x86_64"),
        )


def test_jpeg_distortion_equals_a_real_round_trip():
    codecs, rng = pytest.importorskip("imagecodecs"), np.random.default_rng(0)
    for quality in range(1, 101):
        noise = pixels(*rng.integers(1, 50 if quality % 3 else 7, 2), 3, seed=quality)
        for image in noise, noise // 8 + 100, noise // 128 * 255:
            encoded = codecs.jpeg8_encode(image, quality, subsampling="420")
            found = fn.jpeg_compression_distortion(image, quality=quality)
            assert_array_equal(found, codecs.jpeg8_decode(encoded))


def test_a_reused_plan_takes_each_call_s_own_data():
    def check(seed):
        images, fill = pixels(1 + seed % 3, 4, 20, 3, seed=seed), pixels(3, seed=seed)
        left, table = seed % 2 * 20, pixels(256, seed=seed).astype("f4")
        canvases = np.tile(fill, (len(images), 8, 40, 1))
        canvases[:, 2:6, left : left + 20] = images
        x = fn.paste(og.Batch(images, "HWC"), ratio=2, paste_x=seed % 2, fill_value=fill.tolist())
        x = fn.lookup_table(x, keys=list(range(256)), values=table.tolist()) + seed
        assert_array_equal(list(x), table[canvases] + seed)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(48)))


def test_later_draws_compile_nothing(monkeypatch):
    def run(seed):
        rng, x = np.random.default_rng(seed), og.Batch(pixels(4, 64, 64, 3), "HWC")

        def drawn(low, high):
            return og.Batch(rng.uniform(low, high, 4))

        fn.grid_mask(x, tile=drawn(2, 40), angle=drawn(0, seed), ratio=drawn(0, 1))
        fn.paste(x, ratio=drawn(1, 3), paste_x=drawn(0, 1), fill_value=[1, 2, 3])
        fn.resize_crop_mirror(x, size=drawn(30, 90), crop=[24, 24], mirror=drawn(0, 4))
        ids, shapes = rng.integers(0, 4, (4, seed + 1)), rng.random((4, seed + 1, 2))
        fn.multi_paste(x, in_ids=og.Batch(ids), shapes_rel=og.Batch(shapes))

    run(0)
    monkeypatch.setattr(machine, "generated_code", lambda _: pytest.fail("a kernel was compiled"))
    for seed in range(1, 8):
        run(seed)


@pytest.mark.parametrize(
    ("name", "wrong", "message"),
    [
        ("color_space_conversion", {"image_type": "gray"}, "sample 0: .* has 3 channels"),
        ("color_space_conversion", {"output_type": "hsv"}, "output_type"),
        ("grid_mask", {"tile": og.Batch([3, 0])}, "sample 1: tile must be at least 1"),
        ("grid_mask", {"angle": np.nan}, "angle must be finite"),
        ("grid_mask", {"shift_x": 1e300}, "shift_x is far too large"),
        ("paste", {"ratio": og.Batch([1.0, 0.5])}, "sample 1: ratio must be at least 1"),
        ("paste", {"ratio": 1e12}, "past the limit"),
        ("paste", {"paste_x": 2}, r"paste_x must lie in \[0, 1\]"),
        ("paste", {"fill_value": [1, 2]}, "2 values for 3 channels"),
        ("multi_paste", {"in_ids": og.Batch([0, 2])}, "sample 1: in_ids must be .* 0 to 1"),
        ("multi_paste", {"in_anchors": [-1, 0]}, "sample 0, region 0: .* fit its source"),
        ("multi_paste", {"out_anchors": [5, 0]}, "does not fit the canvas"),
        ("multi_paste", {"shapes": [[1, 1], [1, 1]]}, r"shapes must have shape \(1, 2\)"),
        ("multi_paste", {"shapes_rel": [1, 1.5]}, r"shapes_rel must lie in \[0, 1\]"),
        ("multi_paste", {"shapes": [1, 1], "shapes_rel": [1, 1]}, "not both"),
        ("multi_paste", {"output_size": [2**40, 2**40]}, "past the limit"),
        ("resize_crop_mirror", {"crop": [2**40, 2]}, "past the limit"),
        ("tensor_resize", {"scales": 2}, "not both"),
        ("tensor_resize", {"axes": [0, 3]}, "out of range"),
        ("tensor_resize", {"sizes": [1e9, 1e9]}, "past the limit"),
        ("clahe", {"tiles_x": 0}, "tiles_x must be from 1"),
        ("debayer", {"blue_position": [0, 2]}, "only 0 and 1"),
        ("jpeg_compression_distortion", {"quality": np.inf}, "quality must be finite"),
    ],
)
def test_bad_arguments_are_named(name, wrong, message):
    channels, arguments = CALLS[name]
    with pytest.raises(OgiveError, match=f"^{name}: .*{message}"):
        getattr(fn, name)(og.Batch(pixels(2, 4, 6, channels), "HWC"), **arguments | wrong)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("color_space_conversion", [np.zeros((2, 2, 3))], "must be uint8"),
        ("multi_paste", [pixels(2, 2, 3), pixels(2, 2, 1)], "region 1: .* of 1 channels"),
        ("multi_paste", [pixels(2, 2, 3), pixels(2, 2, 3, dtype="u2")], "input 1 is uint16"),
        ("clahe", [pixels(4, 4, 2)], "has 2 channels"),
        ("debayer", [pixels(5, 4)], "even height and width"),
        ("debayer", [pixels(4, 2)], "from 4 on"),
        ("jpeg_compression_distortion", [og.Batch([pixels(3, 3, 3)], "CHW")], "transpose"),
    ],
)
def test_bad_inputs_are_named(name, inputs, message):
    with pytest.raises(OgiveError, match=f"^{name}: .*{message}"):
        getattr(fn, name)(*inputs, **CALLS[name][1])


def test_clahe_without_opencv_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(MissingExtraError, match=r"\[opencv\]"):
        fn.clahe(pixels(4, 4, 3), **CALLS["clahe"][1])
