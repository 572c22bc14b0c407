"""The operators agree with DALI itself on random arguments. Run it with `make test-peers`."""

import operator
import os
from functools import reduce

import numpy as np
import pytest
import specimens
from nvidia import dali
from random_calls import EXACT, GAINS, INEXACT, TWISTS, Call, Draw, Each, batch_for
from specimens import INTEGERS, one_of

import ogive as og
from ogive import fn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
ROUNDS = int(os.environ.get("ROUNDS", 30))
SHORT = ("u1", "i1", "u2", "i2", "u4", "i4")
IMAGES = ("HWC", "CHW", "DHWC", "CDHW", "FHWC", "FCHW", "CFHW")
# The input dtypes, the output dtypes and the layouts that DALI takes.
ACCEPTS = {
    **dict.fromkeys(GAINS, (("u1", "i2", "f4"), ("u1", "i2", "f4"), ("HWC", "FHWC", "DHWC"))),
    **dict.fromkeys(TWISTS, (("u1", "i2", "i4", "f4"), ("u1", "i2", "f4"), ("HWC", "FHWC"))),
    **dict.fromkeys(("crop", "slice", "transpose"), ((*INTEGERS, "f2", "f4", "f8"), (), IMAGES)),
    **dict.fromkeys(("erase", "pad"), ((*INTEGERS, "f4"), (), IMAGES)),
    "flip": ((*INTEGERS, "f4", "f8"), (), (*IMAGES[:-1], "FDHWC", "FCDHW")),
    "cast": ((*INTEGERS, "f2", "f4", "f8"), (*INTEGERS, "f4", "f8"), IMAGES),
    "lookup_table": (INTEGERS, (*SHORT, "f4"), IMAGES),
    "crop_mirror_normalize": (("u1", "u2", "i2", "i4", "f4"), ("f4", "u1", "i1"), IMAGES),
    "normalize": ((*SHORT, "f4"), (*SHORT, "f4"), IMAGES),
    "resize": (("u1", "u2", "i2", "f4"), ("f4",), (*IMAGES, "FDHWC")),
    "coord_flip": (("f4",), (), IMAGES),
}
# DALI looks these filters up in tables.
FILTER_TOLERANCE = {"cubic": 5e-3, "lanczos3": 5e-3, "gaussian": 4e-2}


def _constant(name, value):
    if name == "dtype":
        return dali.types.to_dali_type(np.dtype(value))
    if name in ("interp_type", "min_filter", "mag_filter"):
        return getattr(dali.types, f"INTERP_{value.upper()}")
    return value


def by_dali(function, *batches):
    """Return what `function(feed, *inputs)` makes of some batches."""

    def feed(samples, layout=""):
        return dali.fn.external_source(lambda: [x.copy() for x in samples], layout=layout)

    pipeline = dali.Pipeline(len(batches[0]), 1, None, prefetch_queue_depth=1)
    with pipeline:
        pipeline.set_outputs(function(feed, *(feed(x, x.layout) for x in batches)))
    (result,) = pipeline.run()
    return og.Batch([np.array(result.at(i)) for i in range(len(result))], result.layout())


def both(call, *batches):
    def function(feed, *inputs):
        arguments = {
            name: feed(value) if isinstance(value, Each) else _constant(name, value)
            for name, value in call.arguments.items()
        }
        return reduce(getattr, call.name.split("."), dali.fn)(*inputs, **arguments)

    return call(*batches), by_dali(function, *batches)


def compare(call, *batches, share=1e-5, least=300):
    try:
        found, expected = both(call, *batches)
        assert (found.shapes, found.dtype, found.layout) == (
            expected.shapes,
            expected.dtype,
            expected.layout,
        )
        for a, b in zip(found, expected, strict=True):
            if call.name in EXACT:
                np.testing.assert_array_equal(a, b)
            else:
                share = FILTER_TOLERANCE.get(call.arguments.get("interp_type"), share)
                slack = share * np.abs(b, dtype=float).max(initial=least) + (b.dtype.kind != "f")
                np.testing.assert_allclose(a.astype(float), b, rtol=0, atol=slack)
    except Exception as error:
        error.add_note(f"{call} on {[(x.shapes, x.dtype, x.layout) for x in batches]}")
        raise


def drawn(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    dtypes, outputs, layouts = ACCEPTS[name]
    batch = batch_for(rng, name, dtypes, layouts, empty=False)
    call = Draw(rng, batch).call(name)
    if "dtype" in call.arguments:
        call.arguments["dtype"] = one_of(rng, *outputs)
    if name == "coord_flip":
        batch = og.Batch(list(batch))
    if name == "normalize":  # DALI fails on per-sample scalars beside arrays.
        for key in ("mean", "stddev"):
            if isinstance(given := call.arguments.get(key), Each) and not given[0].ndim:
                call.arguments[key] = given[0].item()
        if all(isinstance(call.arguments.get(key), float) for key in ("mean", "stddev")):
            del call.arguments["mean"]  # DALI refuses axes beside two scalars.
    if name == "resize" and call.arguments["interp_type"] == "nn":
        call.arguments["interp_type"] = "linear"  # See test_nearest_cells.
    if name.startswith("crop") and call.arguments["out_of_bounds_policy"] != "trim_to_shape":
        call.arguments["out_of_bounds_policy"] = "pad"
    return rng, batch, call


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", EXACT + INEXACT)
def test_random_arguments(name, seed):
    _, batch, call = drawn(name, seed)
    compare(call, batch, share=2e-4 if name == "resize" else 1e-5)


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_ways_to_size(seed):
    rng, batch, _ = drawn("resize", seed)
    draw, rank = Draw(rng, batch), 2 + ("D" in batch.layout)
    sides = {
        f"resize_{c}": draw.real(1, 30)
        for c in rng.permutation(list("xyz"[:rank]))[: rng.integers(rank) + 1]
    }
    mode = {"mode": one_of(rng, "default", "stretch", "not_larger", "not_smaller")}
    arguments = one_of(
        rng,
        sides | mode,
        {"size": draw.real(1, 30, rank)} | mode,
        {one_of(rng, "resize_shorter", "resize_longer"): draw.whole(1, 12, dtype="f4")},
    )
    arguments |= one_of(
        rng, {}, {}, {"max_size": draw.real(3, 30, one_of(rng, None, rank), constant=True)}
    )
    region = {"roi_start": draw.real(0, 0.4, rank), "roi_end": draw.real(0.6, 1, rank)}
    filters = {"min_filter": "linear", "mag_filter": "cubic"}
    arguments |= one_of(rng, {}, region | {"roi_relative": True}) | one_of(rng, {}, filters)
    compare(
        Call("resize", arguments | {"subpixel_scale": one_of(rng, True, False), "dtype": "f4"}),
        batch,
        share=5e-3 if "mag_filter" in arguments else 2e-4,
    )


@pytest.mark.parametrize("size", range(1, 25))
def test_nearest_cells(size):
    """Where a centre lies on the border of two cells, DALI's rounding errors choose."""
    batch = og.Batch([np.indices((n, n), "f4").transpose(1, 2, 0) for n in range(1, 50)], "HWC")
    found, expected = both(Call("resize", {"size": [size, size], "interp_type": "nn"}), batch)
    for n, (a, b) in enumerate(zip(found, expected, strict=True), 1):
        ties = (2 * np.arange(size) + 1) * n % (2 * size) == 0
        allowed = np.stack(np.meshgrid(ties, ties, indexing="ij"), axis=2)
        assert (np.abs(a - b) <= allowed).all()


@pytest.mark.parametrize(
    ("name", "fractions", "arguments"),
    [
        ("slice", ["rel_start"], {}),
        ("slice", ["rel_end"], {}),
        ("slice", ["rel_start", "rel_shape"], {}),
        ("slice", ["rel_start"], {"shape": [2]}),
        ("slice", ["rel_shape"], {"start": [1]}),
        ("erase", ["anchor", "shape"], {"normalized": True, "centered_anchor": True}),
        ("erase", ["anchor", "shape"], {"normalized": True}),
        ("crop", ["crop_pos_x"], {"crop": [1, 5]}),
        ("crop", ["crop_pos_x"], {"crop": [1, 5], "rounding": "truncate"}),
        ("resize", ["resize_y"], {"resize_x": 3.5}),
        ("resize", ["resize_shorter"], {}),
    ],
)
def test_ties(name, fractions, arguments):
    cases = [(n, p / 20, q / 20) for n in range(1, 41) for p in range(21) for q in range(1, 21, 3)]
    batch = og.Batch([np.arange(1, n + 1, dtype="f4").reshape(1, n, 1) for n, *_ in cases], "HWC")
    for i, key in enumerate(fractions, 1):
        arguments = arguments | {key: Each(np.float32([case[i]]) for case in cases)}
    if name in ("slice", "erase"):
        arguments["axes"] = [1]
    if name in ("slice", "crop"):
        arguments["out_of_bounds_policy"] = "pad"
    compare(Call(name, arguments), batch)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_slice_by_inputs(seed):
    rng, batch, _ = drawn("slice", seed)
    fractions, dtype = one_of(rng, False, True), one_of(rng, "f4", "f4", "i4", "i8")
    window = [
        og.Batch(
            (
                rng.integers(0, 11, (len(batch), 2)) / (10 if fractions and dtype == "f4" else 2)
            ).astype(dtype)
        )
        for _ in range(2)
    ]
    flags = {"normalized_anchor": fractions, "normalized_shape": fractions}
    compare(Call("slice", flags | {"out_of_bounds_policy": "pad"}), batch, *window)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("normalize", {"batch": True, "axis_names": "HW"}),
        ("normalize", {"batch": True, "ddof": 1, "mean": 100.0}),
        ("normalize", {"axis_names": ""}),
        ("normalize", {"stddev": -2.0}),
        ("pad", {}),
        ("pad", {"axis_names": "W", "align": 8}),
        ("pad", {"axes": [0, 1], "shape": [-1, 0], "align": [2, 3]}),
        ("slice", {"start": [1, 2]}),
        ("slice", {"rel_start": [0.25], "shape": [2], "axes": [-2]}),
        ("erase", {"anchor": [1, 2], "shape": [3, 2]}),
        ("crop", {"crop_h": 2.9, "crop_w": 0.0}),
        ("crop", {"crop": [20, 20], "out_of_bounds_policy": "clamp"}),
        ("crop_mirror_normalize", {}),
        ("transpose", {"perm": [2, 0, 1], "transpose_layout": False}),
        ("resize", {"size": [0, 5]}),
        ("resize", {"resize_x": -4.0}),
    ],
)
def test_defaults(name, arguments):
    rng = np.random.default_rng(0)
    samples = [specimens.values(rng, shape, "f4") for shape in [(5, 8, 3), (9, 6, 3)]]
    compare(Call(name, arguments), og.Batch(samples, "HWC"))


def _some(rng, **arguments):
    """Leave a third of the arguments to their defaults."""
    return {name: value for name, value in arguments.items() if rng.random() < 2 / 3}


def _spectra(rng, layout, low=0):
    """Return a ragged batch, and its axis of frequencies, which is as long in each sample."""
    bins, rank = int(rng.integers(3, 300)), len(layout) or int(rng.integers(2, 4))
    axis = layout.find("f") if layout else rank - 2
    shapes = [np.insert(rng.integers(1, 20, rank - 1), axis, bins) for _ in range(3)]
    return og.Batch([rng.uniform(low, 9, shape).astype("f4") for shape in shapes], layout), axis


def _spectrogram(rng):
    # DALI has no transform of fewer than three values.
    length = one_of(rng, int(rng.integers(3, 40)), int(rng.integers(40, 600)), 400)
    arguments = {"window_length": length} | _some(
        rng,
        window_step=int(rng.integers(1, 2 * length + 1)),
        nfft=one_of(rng, length + int(rng.integers(50)), 1 << length.bit_length()),
        window_fn=rng.uniform(-1, 1, length).tolist(),
        power=one_of(rng, 1, 2),
        center_windows=one_of(rng, True, False),
        reflect_padding=one_of(rng, True, False),
        layout=one_of(rng, "ft", "tf"),
    )
    least = 1 if arguments.get("center_windows", True) else length
    shape = one_of(rng, (-1,), (-1, 1), (1, -1))
    sizes = [least + int(rng.integers(most)) for most in (3, length, 3000)]
    return arguments, og.Batch([rng.standard_normal(n, "f4").reshape(shape) for n in sizes])


def _power_spectrum(rng):
    batch, axis = _spectra(rng, one_of(rng, "", "ft", "tf"), low=-9)
    # DALI takes every negative axis for the last.
    nfft = {"nfft": one_of(rng, int(rng.integers(3, 400)), 256)}
    return one_of(rng, nfft, {"axis": axis}, nfft | {"axis": axis}) | _some(rng, power=1), batch


def _mel_filter_bank(rng):
    # With freq_high past half the rate, DALI's results can be garbage.
    return _some(
        rng,
        nfilter=int(rng.integers(1, 150)),
        sample_rate=one_of(rng, 8000.0, 16000.0, 22050.0),
        freq_low=rng.uniform(0, 1500),
        freq_high=one_of(rng, 0.0, rng.uniform(2000, 4000)),
        mel_formula=one_of(rng, "slaney", "htk"),
        normalize=one_of(rng, True, False),
    ), _spectra(rng, one_of(rng, "", "ft", "tf", "Cft", "tfC"))[0]


def _mfcc(rng):
    (batch, axis), kind = _spectra(rng, one_of(rng, "", "ft", "tf", "Cft"), -9), rng.integers(1, 5)
    return {"axis": axis, "dct_type": int(kind)} | _some(
        rng,
        n_mfcc=int(rng.integers(1, 60)),
        normalize=bool(kind > 1) and one_of(rng, True, False),
        lifter=one_of(rng, 22.0, rng.uniform(-30, 30)),
    ), batch


def _to_decibels(rng):
    return _some(
        rng,
        multiplier=one_of(rng, 20.0, rng.uniform(5, 30)),
        reference=10 ** rng.uniform(-3, 3),
        cutoff_db=rng.uniform(-100, 0),
    ), _spectra(rng, one_of(rng, "", "ft"), low=one_of(rng, 0, -1))[0]


def _preemphasis_filter(rng):
    dtype = one_of(rng, *SHORT[:4], "f4", "f8")
    return _some(
        rng,
        preemph_coeff=one_of(rng, rng.uniform(-1, 1), Each(map(np.array, rng.random(3, "f4")))),
        border=one_of(rng, "zero", "clamp", "reflect"),
        dtype=one_of(rng, "u1", "i2", "i4", "f4", "f8"),
    ), og.Batch([specimens.values(rng, (int(n),), dtype) for n in rng.integers(2, 300, 3)])


@pytest.mark.filterwarnings("ignore:mel_filter_bank")
@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize(
    "draw",
    [_spectrogram, _power_spectrum, _mel_filter_bank, _mfcc, _to_decibels, _preemphasis_filter],
)
def test_spectral(draw, seed):
    name = draw.__name__[1:]
    arguments, batch = draw(np.random.default_rng([seed, *name.encode()]))
    # DALI places the triangles in single precision, which shows in narrow ones.
    compare(Call(name, arguments), batch, share=1e-3 if "mel" in name else 1e-5, least=0)


def _operand(rng, dtype):
    x = specimens.values(rng, (2, 200), dtype)
    return og.Batch(np.where(x == 0, 3, x))


def _agree(found, expected):
    assert found.dtype == expected.dtype
    slack = 1e-5 * (found.dtype.kind == "f")
    np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=slack, atol=slack / 10)


@pytest.mark.parametrize("seed", range(ROUNDS // 3))
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "ge", "eq", "and_", "xor"]
)
def test_arithmetic(name, seed):
    rng, function = np.random.default_rng([seed, *name.encode()]), getattr(operator, name)
    # Float // is plain division in DALI.
    floats = () if name in ("floordiv", "and_", "xor") else ("f4", "f8")
    a, b = (_operand(rng, one_of(rng, *INTEGERS, *floats)) for _ in range(2))
    if name in ("lt", "ge", "eq") and {a.dtype.kind, b.dtype.kind} == {"i", "f"}:
        a = abs(a)  # DALI misorders a negative integer and a negative float.
    _agree(function(a, b), by_dali(lambda _, a, b: function(a, b), a, b))
    scalar = one_of(rng, 3, -7, *[2.5] * len(floats))
    _agree(function(a, scalar), by_dali(lambda _, a: function(a, scalar), a))


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("name", fn.math.__all__)
def test_math(name, dtype):
    rng = np.random.default_rng(0)
    count = 3 if name == "clamp" else 2 if name in ("pow", "fpow", "min", "max", "atan2") else 1
    operands = [
        og.Batch((rng.uniform(-4, 4, (2, 100)) + 4 * (dtype == "u1") + 8 * (i == 2)).astype(dtype))
        for i in range(count)
    ]
    if name in ("pow", "rsqrt"):  # DALI's 1 ** -1 is 0, and its rsqrt(0) is NaN.
        operands[-1] = og.Batch(np.abs(operands[-1].numpy()) + 1)
    expected = by_dali(lambda _, *x: getattr(dali.math, name)(*x), *operands)
    _agree(getattr(fn.math, name)(*operands), expected)


def _assert_alike(a, b):
    """Kolmogorov and Smirnov's test, at a level of about one in a million."""
    a, b = np.sort(a.ravel()), np.sort(b.ravel())
    points = np.concatenate([a, b])
    gap = (
        np.searchsorted(a, points, "right") / a.size - np.searchsorted(b, points, "right") / b.size
    )
    assert np.abs(gap).max() < 2.7 * np.sqrt(1 / a.size + 1 / b.size)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("coin_flip", {"probability": 0.3}),
        ("uniform", {}),
        ("uniform", {"range": [-2, 3], "dtype": "i4"}),
        ("uniform", {"values": [1.0, 2.5, 2.5, 9.0]}),
    ],
)
def test_draws(name, arguments):
    found, expected = both(
        Call(f"random.{name}", arguments | {"seed": 1}), og.Batch(np.zeros((4, 5000)))
    )
    assert found.dtype == expected.dtype
    _assert_alike(found.numpy(), expected.numpy())


@pytest.mark.parametrize("shape", [(48, 64), (64, 20), (10, 200), (7, 7)])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"random_area": [0.5, 0.8], "num_attempts": 2}, {"random_aspect_ratio": [1.5, 3.0]}],
)
def test_random_windows(shape, arguments):
    places = np.moveaxis(np.indices(shape, np.uint8), 0, 2)
    call = Call("random_resized_crop", arguments | {"size": shape, "interp_type": "nn", "seed": 1})
    results = [x.numpy().astype(int) for x in both(call, og.Batch([places] * 3000, "HWC"))]
    for axis in range(2):
        _assert_alike(*(x[:, 0, 0, axis] for x in results))
        _assert_alike(*(x[:, -1, -1, axis] - x[:, 0, 0, axis] for x in results))
