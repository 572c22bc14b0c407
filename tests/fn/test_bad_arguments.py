"""Whatever an operator is given, it gives a result or an error of ours that names it."""

import inspect
from functools import reduce

import numpy as np
import pytest

import ogive as og
from ogive import fn

IMAGES = og.Batch([np.ones((4, 6, 3), np.uint8), np.ones((5, 3, 3), np.uint8)], "HWC")
POINTS = og.Batch(np.ones((2, 4, 2), np.float32))
PAD = {"out_of_bounds_policy": "pad"}
GOOD = {
    **{name: {} for name in ("brightness_contrast", "color_twist", "hsv", "flip", "coord_flip")},
    **{name: {} for name in ("transpose", "pad", "normalize", "random.coin_flip")},
    "random.uniform": {},
    "crop": PAD,
    "crop_mirror_normalize": PAD,
    "slice": PAD,
    "erase": {"anchor": [1, 1], "shape": [2, 2]},
    "cast": {"dtype": "f4"},
    "lookup_table": {"keys": [1], "values": [2]},
    "resize": {"size": [3, 3], "roi_start": [0, 0], "roi_end": [2, 2]},
    "random_resized_crop": {"size": 3},
}
NUMBERS = (np.nan, np.inf, -np.inf, 1e308, -1e308, 1e-320, 2**40, -(2**63), 2**64 - 1, 10**400, -1)
ODD = (
    *NUMBERS,
    *([x, x] for x in NUMBERS),
    *(og.Batch(np.full(2, x)) for x in NUMBERS[:-2]),
    *(
        None,
        True,
        "x",
        b"x",
        1j,
        object(),
        {},
        [],
        [[1], [1, 2]],
        [None],
        ["a", "b"],
        [-1e308, 1e308],
    ),
    *(np.ones((2, 2)), np.ones(0), np.ma.masked, np.datetime64(1, "s"), int, range(2), {1, 2}),
    *(og.Batch([np.ones(1), np.ones(2)]), og.Batch(np.ones((2, 0))), og.Batch(np.ones(3))),
    og.Batch(np.ones(2, bool)),
)


def function(name):
    return reduce(getattr, name.split("."), fn)


def inputs(name):
    return [] if "." in name else [POINTS if name == "coord_flip" else IMAGES]


def in_graph(operator, *batches, **arguments):
    """Build a graph in which batches are external sources. Nothing runs."""

    def fed(x):
        if not isinstance(x, og.Batch):
            return x
        return fn.external_source([x], layout=x.layout or "ABCDE"[: x.ndim], dtype=x.dtype)

    @og.pipeline_def(batch_size=2)
    def graph():
        return operator(*map(fed, batches), **{k: fed(v) for k, v in arguments.items()})

    return graph()


def at_once(operator, *batches, **arguments):
    return operator(*batches, **arguments)


def escapes(prefix, how, *given, **arguments):
    try:
        how(*given, **arguments)
    except og.OgiveError as error:
        return None if str(error).startswith(f"{prefix}: ") else error
    except Exception as error:
        return error


@pytest.mark.parametrize("how", [at_once, in_graph])
@pytest.mark.parametrize("name", GOOD)
def test_any_argument(name, how):
    faults = []
    for argument, parameter in inspect.signature(function(name)).parameters.items():
        good = {} if argument.startswith("resize_") else GOOD[name]
        for value in ODD if parameter.kind is parameter.KEYWORD_ONLY else ():
            arguments = good | {argument: value}
            if error := escapes(name, how, function(name), *inputs(name), **arguments):
                faults.append(f"{argument}={value!r:.50}: {error!r:.90}")
    assert not faults


@pytest.mark.parametrize("name", [*GOOD, "math.abs"])
def test_any_input(name):
    odd = (
        *ODD[33:],
        np.ones((), "f4"),
        np.ones(3, "f4"),
        np.ones((1,) * 7, "f4"),
        np.ones((0, 0, 0), "f4"),
    )
    found = [(x, escapes(name, at_once, function(name), x, **GOOD.get(name, {}))) for x in odd]
    assert not [f"{x!r:.50}: {error!r:.90}" for x, error in found if error]


@pytest.mark.parametrize("how", [at_once, in_graph])
def test_any_operand(how):
    found = [(x, escapes("mod", how, lambda a, b: a % b, IMAGES, x)) for x in ODD]
    assert not [f"{x!r:.50}: {error!r:.90}" for x, error in found if error]


CONSTANT_FAULTS = [
    ("crop", {"crop_pos_x": 1.5}, r"crop_pos_x must lie in \[0, 1\], not 1.5"),
    ("crop", {"crop": [2, 2], "crop_h": 2, "crop_w": 2}, "crop or crop_h, not both"),
    ("crop", {"crop_h": 2}, "both crop_h and crop_w"),
    ("crop", {"crop": [2]}, "2 or 3 numbers, not 1"),
    ("crop", {"rounding": "up"}, "round, truncate; not 'up'"),
    ("crop", {"crop_pos": 0}, "did you mean 'crop_pos_"),
    ("crop_mirror_normalize", {"output_layout": "FCHW"}, "must reorder the input's letters, 'HWC'"),
    ("crop_mirror_normalize", {"mean": [0, np.nan, 0]}, "mean must be finite"),
    ("crop_mirror_normalize", {"stats": (0, 1)}, "og.summarize"),
    ("slice", {"start": [2, 2], "end": [1, 3]}, r"ends at \[1, 3\], before its start \[2, 2\]"),
    ("slice", {"axes": [0], "axis_names": "H"}, "axis_names or axes, not both"),
    ("slice", {"axes": [3]}, "axes 3 is out of range"),
    ("slice", {"axes": [0, -3]}, "repeats an axis"),
    ("slice", {"axis_names": "D"}, "which has layout 'HWC'"),
    ("slice", {"end": [1, 1], "shape": [1, 1]}, "end or shape, not both"),
    ("slice", {"start": [-(2**63), 0]}, "start is far too large"),
    ("erase", {"anchor": [1, 1], "shape": [1]}, "as many numbers"),
    ("erase", {"anchor": [1], "shape": [1]}, "give 2 for each region"),
    ("erase", {"normalized": True, "normalized_shape": True}, "not both"),
    ("transpose", {"perm": [0, 0, 1]}, "each axis from 0 once"),
    ("transpose", {"perm": [-1, 0, 1]}, "each axis from 0 once"),
    ("transpose", {"perm": [1, 0]}, "all 3 axes"),
    ("coord_flip", {"layout": "yz"}, "orders x"),
    ("pad", {"axes": [3]}, "out of range"),
    ("pad", {"align": 0}, "align must be 1 or more, not 0"),
    ("resize", {}, "give size"),
    ("resize", {"size": 2, "resize_x": 2}, "not both"),
    ("resize", {"size": [1, 2, 3]}, "1 or 2 numbers, not 3"),
    ("resize", {"size": 2, "roi_start": [0, 0]}, "both roi_start and roi_end"),
    ("resize", {"size": 2, "interp_type": "box"}, "nn, linear"),
    ("random_resized_crop", {"size": 2, "random_area": [1, 0.5]}, "the least first"),
    ("random_resized_crop", {"size": 0}, "1 or more, not 0"),
    ("cast", {"dtype": complex}, "dtype must be bool"),
    ("lookup_table", {"keys": [65536], "values": [1]}, "0 to 65535, not 65536"),
    ("lookup_table", {"keys": [1, 2], "values": [1]}, "2 keys for 1 values"),
    ("normalize", {"axes": [0], "axis_names": "H"}, "not both"),
    ("normalize", {"axes": [-1]}, "out of range"),
    ("normalize", {"epsilon": -1}, "0 or more, not -1"),
    ("normalize", {"mean": np.nan}, "mean must be finite"),
    ("normalize", {"batch": True, "mean": og.Batch(np.ones(2))}, "the same for all samples"),
    ("random.uniform", {"range": [2, 1]}, r"\(2, 1\) must have its least first"),
    ("random.uniform", {"range": [-1e308, 1e308]}, "too wide"),
    ("random.uniform", {"values": []}, "at least one"),
    ("random.uniform", {"shape": [2**20] * 2}, "past the limit"),
    ("random.coin_flip", {"shape": [1.5]}, "whole sizes"),
]
SHAPE_FAULTS = [
    ("crop", {"crop": [4, 4]}, r"sample 1: Slice can't be placed out of bounds.*\(5, 3, 3\)"),
    ("crop", {"crop": [2**20] * 2} | PAD, "past the limit"),
    ("crop", {"fill_values": [1, 2]} | PAD, "2 values for 3 channels"),
    ("crop_mirror_normalize", {"std": [1, 2]}, "std has 2 values for 3 channels"),
    ("slice", {"start": [-1, 0]}, "out of bounds"),
    ("slice", {"shape": [2**40] * 2, "out_of_bounds_policy": "wrap"}, "past the limit"),
    ("erase", {"fill_value": [1, 2]}, "2 values for 3 channels"),
    ("pad", {"shape": 2**32}, "past the limit"),
    ("pad", {"align": 2**32}, "past the limit"),
    ("resize", {"size": 2**20}, "past the limit"),
    ("resize", {"size": 2, "roi_start": [0, 0], "roi_end": [1e9, 1]}, "roi_relative"),
    ("random_resized_crop", {"size": 2**20}, "past the limit"),
    ("normalize", {"mean": np.ones(2)}, "does not broadcast"),
    ("normalize", {"batch": True, "axes": [2]}, "must match"),
    ("normalize", {"mean": np.ones(3), "axes": [2]}, "varies along an axis that is reduced"),
]


@pytest.mark.parametrize("how", [at_once, in_graph])
@pytest.mark.parametrize(("name", "arguments", "message"), CONSTANT_FAULTS)
def test_faults_that_need_no_data(name, arguments, message, how):
    with pytest.raises(og.OgiveError, match=f"^{name}: .*{message}"):
        how(function(name), *inputs(name), **arguments)


@pytest.mark.parametrize("how", [at_once, lambda *a, **k: in_graph(*a, **k).run()])
@pytest.mark.parametrize(("name", "arguments", "message"), SHAPE_FAULTS)
def test_faults_that_shapes_show(name, arguments, message, how):
    with pytest.raises(og.OgiveError, match=f"^{name}: .*{message}"):
        how(function(name), *inputs(name), **arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fn.color_twist(np.ones((2, 2, 1))), "3 channels of RGB"),
        (lambda: fn.hue(np.ones((2, 2, 4))), "3 channels of RGB"),
        (lambda: fn.erase(np.ones((2, 2, 3)), anchor=[0, 0], shape=[1, 1]), "pass axis_names"),
        (lambda: fn.coord_flip(np.ones((2, 4))), "1 to 3 coordinates, not 4"),
        (lambda: fn.coord_flip(np.ones(2)), r"\(points, coordinates\)"),
        (lambda: fn.crop_mirror_normalize(np.ones((1, 2, 2, 3))), "'DHWC'"),
        (lambda: fn.slice(IMAGES, [0, 0], [1.0, 1.0]), "both be integers"),
        (lambda: fn.slice(IMAGES, [0, 0], [1, 1], start=[0, 0]), "not both"),
        (lambda: fn.slice(np.ones(0), end=[2], out_of_bounds_policy="wrap"), "no edge"),
        (lambda: fn.random_resized_crop(np.ones((0, 2, 3)), size=2), "cannot be resampled"),
        (lambda: fn.lookup_table(np.ones(2)), "must be integers"),
        (lambda: fn.flip(np.ones(2)), "needs one axis H"),
        (lambda: (IMAGES > 0) + (IMAGES > 0), "cast it first"),
        (lambda: POINTS & 1, "not float32"),
        (lambda: IMAGES + np.ones(2), "do not broadcast"),
        (lambda: IMAGES // 0, "divided by zero"),
        (lambda: 1 % og.Batch([np.arange(1, 3), np.arange(3)]), "sample 1: .*divided by zero"),
        (lambda: 1 // og.Batch(np.array([[1, 1], [1, 0]])), "sample 1: .*divided by zero"),
        (lambda: og.Batch(np.ones((1, 2**17, 1))) * np.ones(2**17), "past the limit"),
    ],
)
def test_unsuitable_inputs(call, message):
    with pytest.raises(og.OgiveError, match=message):
        call()


def test_per_sample_arguments_hide_no_later_fault():
    def twisted(x):
        x = fn.crop(x, crop=fn.random.uniform(range=[1, 3], shape=[2]))
        x = fn.crop_mirror_normalize(x, mean=fn.random.uniform(shape=[3]))
        return fn.lookup_table(x)

    with pytest.raises(og.OgiveError, match="lookup_table"):
        in_graph(twisted, IMAGES)
