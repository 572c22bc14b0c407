"""Random calls of the operators for colour, pasting and resizing."""

import numpy as np

import ogive as og
from operator_examples import Example, example

SPACES = ["rgb", "bgr", "gray", "ycbcr"]
FILTERS = ["linear", "cubic", "lanczos3"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def pixels(rng, shape, dtype="uint8"):
    return rng.integers(0, 256, shape).astype(dtype)


def images(rng, layout, channels=3, dtype="uint8", count=2, sides=(3, 20)):
    def extent(letter):
        return channels if letter == "C" else rng.integers(*(sides if letter in "HW" else (2, 4)))

    samples = [pixels(rng, [extent(letter) for letter in layout], dtype) for _ in range(count)]
    return og.Batch(samples, layout)


def numbers(rng, low, high, shape=(), dtype="float32", count=2):
    """Return a constant or a value for each sample."""
    values = rng.uniform(low, high, (count, *shape)).astype(dtype)
    return values[0].tolist() if rng.random() < 0.3 else og.Batch(values)


def some(rng, **arguments):
    return {name: value for name, value in arguments.items() if rng.random() < 0.6}


@example("color_space_conversion")
def color_space_conversion(rng):
    source, target = rng.permutation(SPACES)[:2].tolist()
    x = images(rng, pick(rng, ["HWC", "HWC", "FHWC", "DHWC"]), 1 if source == "gray" else 3)
    ties = 0.01 * ("ycbcr" in (source, target))
    return Example([x], {"image_type": source, "output_type": target}, outliers=ties)


@example("grid_mask")
def grid_mask(rng):
    x = images(rng, "HWC", pick(rng, [1, 3, 3, 5]), pick(rng, ["uint8", "int16", "float32"]))
    shifts = {"shift_x": numbers(rng, -9, 9), "shift_y": numbers(rng, -9, 9)}
    arguments = some(rng, ratio=numbers(rng, 0, 1), angle=numbers(rng, -4, 4), **shifts)
    return Example([x], {"tile": numbers(rng, 2, 11, dtype="int32"), **arguments})


@example("paste")
def paste(rng):
    fill = pick(rng, [7, [1, 2, 3]])
    places = {"paste_x": numbers(rng, 0, 1), "paste_y": numbers(rng, 0, 1)}
    arguments = some(rng, min_canvas_size=numbers(rng, 0, 30), **places)
    return Example(
        [images(rng, "HWC")], {"ratio": numbers(rng, 1, 2.5), "fill_value": fill, **arguments}
    )


@example("multi_paste")
def multi_paste(rng):
    # DALI fails on the CPU if a batch has more frames than samples.
    dtypes, frames = ["uint8", "int16", "int32", "float32"], pick(rng, [(), (), (1,)])
    dtype, channels, by_id = pick(rng, dtypes), pick(rng, [1, 3]), rng.random() < 0.5
    layout, count = "F" * len(frames) + "HWC", 1 if by_id else int(rng.integers(1, 4))
    inputs = [
        og.Batch(
            [pixels(rng, (*frames, *rng.integers(8, 14, 2), channels), dtype) for _ in range(2)],
            layout,
        )
        for _ in range(count)
    ]
    counts = rng.integers(1, 5, 2) if by_id else [count] * 2
    arguments = {"output_size": numbers(rng, 26, 30, [2], "int32")}
    if by_id:
        arguments["in_ids"] = og.Batch([rng.integers(0, 2, n, np.int32) for n in counts])
    for name, most in [("in_anchors", 4), ("shapes", 5), ("out_anchors", 13)]:
        own = frames if rng.random() < 0.5 else ()
        fractions = [rng.uniform(0, 0.4, (*own, n, 2)).astype("f4") for n in counts]
        whole = [rng.integers(0, most, (*own, n, 2), np.int32) for n in counts]
        given = pick(rng, [{}, {name: whole}, {name: whole}, {name + "_rel": fractions}])
        arguments |= {key: og.Batch(x, "F**" if own else "") for key, x in given.items()}
    return Example(inputs, arguments | some(rng, dtype=pick(rng, dtypes)))


def resizing(rng, rank):
    """Return the arguments that the resizing operators share."""
    arguments = some(
        rng,
        interp_type=pick(rng, FILTERS),
        antialias=bool(rng.integers(2)),
        subpixel_scale=bool(rng.integers(2)),
        dtype="float32",
    )
    if rng.random() < 0.3:
        ends = numbers(rng, 0, 0.3, [rank]), numbers(rng, 0.7, 1, [rank])
        arguments |= {"roi_start": ends[0], "roi_end": ends[1], "roi_relative": True}
    return arguments


@example("resize_crop_mirror")
def resize_crop_mirror(rng):
    layout = pick(rng, ["HWC", "HWC", "CHW", "FHWC", "DHWC"])
    rank = 2 + ("D" in layout)
    size = pick(
        rng,
        [
            {"size": numbers(rng, 7, 16, [rank])},
            {"resize_shorter": numbers(rng, 7, 12)},
            {"resize_x": numbers(rng, 7, 16), "resize_y": -9, "resize_z": 7},
        ],
    )
    window = some(
        rng,
        crop_pos_x=numbers(rng, 0, 1),
        crop_pos_y=numbers(rng, 0, 1),
        rounding="truncate",
    )
    if layout[0] in "DH":  # DALI flips the wrong axes if another comes before these.
        window["mirror"] = numbers(rng, 0, 8, dtype="int32")
    x = images(rng, layout, pick(rng, [1, 3]), pick(rng, ["uint8", "int16"]), sides=(6, 14))
    arguments = size | window | resizing(rng, rank) | {"crop": numbers(rng, 2, 8, [rank])}
    return Example([x], arguments, atol=1, rtol=0.02)


@example("tensor_resize")
def tensor_resize(rng):
    layout = pick(rng, ["W", "HW", "HWC", "HWC", "DHWC"])
    axes = rng.permutation(min(len(layout), 3))[: rng.integers(1, 4)].tolist()
    count = len(axes)
    chosen = pick(rng, [{"axes": axes}, {"axis_names": "".join(layout[i] for i in axes)}])
    # DALI may skip an axis whose rounded size is the input's, so these sizes seldom are.
    scales = numbers(rng, *pick(rng, [(0.3, 0.45), (1.55, 2)]), [count])
    size = pick(rng, [{"sizes": numbers(rng, 4.1, 14, [count])}, {"scales": scales}])
    rounding = some(
        rng, size_rounding=pick(rng, ["truncate", "ceil"]), alignment=numbers(rng, 0, 1, [count])
    )
    x = images(rng, layout, 3, pick(rng, ["uint8", "float32"]), sides=(4, 11))
    return Example([x], chosen | size | rounding | resizing(rng, count), atol=1, rtol=0.02)


@example("clahe")
def clahe(rng):
    tiles = dict(zip(["tiles_x", "tiles_y"], rng.integers(1, 5, 2).tolist(), strict=True))
    arguments = {"clip_limit": float(rng.integers(0, 80)), **some(rng, luma_only=False)}
    return Example([images(rng, "HWC", pick(rng, [1, 3, 3]), sides=(8, 24))], tiles | arguments)


@example("debayer")
def debayer(rng):
    layout = pick(rng, ["HW", "HWC", "FHW", "FHWC"])
    algorithm = pick(rng, ["vng_ocv", "edgeaware_ocv", "bilinear_ocv", "gray_ocv"])
    dtype = "uint8" if algorithm == "vng_ocv" else pick(rng, ["uint8", "uint16"])
    frames, channel = (2,) * ("F" in layout), (1,) * ("C" in layout)
    raw = [pixels(rng, (*frames, *2 * rng.integers(2, 9, 2), *channel), dtype) for _ in range(2)]
    position = numbers(rng, 0, 2, [2], "int32")
    if frames and rng.random() < 0.5:
        position = og.Batch(rng.integers(0, 2, (2, 2, 2), np.int32), "F*")
    return Example([og.Batch(raw, layout)], {"blue_position": position, "algorithm": algorithm})


@example("jpeg_compression_distortion")
def jpeg_compression_distortion(rng):
    x = images(rng, pick(rng, ["HWC", "HWC", "FHWC"]))
    return Example([x], some(rng, quality=numbers(rng, -10, 120, dtype="int32")))


def by_frame(name, **ranges):
    """Declare the examples of a colour operator whose arguments vary by frame."""

    @example(name)
    def draw(rng):
        x = images(rng, "FHWC", 3, pick(rng, ["uint8", "uint8", "float32"]), sides=(3, 7))
        arguments = {}
        for key, (low, high) in ranges.items():
            values = [rng.uniform(low, high, len(sample)).astype("f4") for sample in x]
            varies = not arguments or rng.random() < 0.6
            arguments[key] = og.Batch(values, "F") if varies else numbers(rng, low, high)
        return Example([x], arguments, atol=1)


by_frame(
    "brightness_contrast",
    brightness=(0, 2),
    brightness_shift=(-0.2, 0.2),
    contrast=(0, 2),
    contrast_center=(0, 200),
)
by_frame("color_twist", hue=(-180, 180), saturation=(0, 2), brightness=(0, 2), contrast=(0, 2))
