"""Random calls of each operator that suit a given batch."""

import operator
from functools import reduce
from typing import NamedTuple

import formulas
import numpy as np
import specimens
from specimens import one_of

import ogive as og
from ogive import fn


class Each(list):
    """An argument with a value for each sample."""


class Call(NamedTuple):
    name: str
    arguments: dict

    def __call__(self, *inputs, feed=og.Batch):
        """`feed` makes an operand of the samples of a per-sample argument."""
        arguments = {k: feed(v) if isinstance(v, Each) else v for k, v in self.arguments.items()}
        if self.name.startswith("__"):
            return getattr(operator, self.name)(*inputs)
        return reduce(getattr, self.name.split("."), fn)(*inputs, **arguments)

    def expected(self, batch):
        return [
            getattr(formulas, self.name)(
                x,
                batch.layout,
                **{k: v[i] if isinstance(v, Each) else v for k, v in self.arguments.items()},
            )
            for i, x in enumerate(batch)
        ]


class Draw:
    """Arguments for a batch. Each method that is named after an operator draws all of its own."""

    def __init__(self, rng, batch):
        self.rng, self.batch, self.layout = rng, batch, batch.layout
        self.shapes = np.array(batch.shapes, int).reshape(len(batch), batch.ndim)

    def call(self, name):
        return Call(name, getattr(self, name)())

    def one_of(self, *choices):
        return one_of(self.rng, *choices)

    def some(self, draw, dtype="f4", constant=False):
        """Return a constant, or a value for each sample."""
        if constant or self.rng.random() < 0.5:
            return np.asarray(draw(), dtype).tolist()
        return Each(np.asarray(draw(), dtype) for _ in self.batch)

    def real(self, low, high, size=None, **options):
        """Draw reals: often eighths, so that products land on ties."""
        unit = self.one_of(8, 10, 1000)
        return self.some(
            lambda: np.round(self.rng.uniform(low, high, size) * unit) / unit, **options
        )

    def whole(self, low, high, size=None, dtype="i4", **options):
        return self.some(lambda: self.rng.integers(low, np.add(high, 1), size), dtype, **options)

    def axes(self):
        return self.rng.permutation(self.batch.ndim)[: self.rng.integers(1, 4)].tolist()

    def named(self, axes):
        if self.layout and self.rng.random() < 0.5:
            return {"axis_names": "".join(self.layout[axis] for axis in axes)}
        return {"axes": axes}

    def channels(self):
        """Return how many values an argument for each channel has, or None for one."""
        counts = set(self.shapes[:, self.layout.find("C")].tolist()) if "C" in self.layout else ()
        return self.one_of(None, counts.pop() or None) if len(counts) == 1 else None

    def dtype(self):
        return self.one_of("u1", "u1", "f4", "f4", self.one_of(*specimens.DTYPES[1:]))

    def policy(self, borders=True, channels=True):
        borders = ("clamp", "reflect", "reflect_101", "wrap") * int(borders and self.shapes.all())
        policy = self.one_of("pad", "pad", "pad", "trim_to_shape", *borders)
        fill = self.whole(0, 100, self.channels() if channels else None, "f4", constant=True)
        return {"out_of_bounds_policy": policy} | ({"fill_values": fill} if policy == "pad" else {})

    def crop(self, **options):
        letters = self.one_of("HW", "DHW" if "D" in self.layout else "FHW")
        sides = [self.shapes[:, self.layout.find(letter)].max() + 3 for letter in letters]
        return {
            "crop": self.whole(0, sides, dtype="f4"),
            **{f"crop_pos_{letter}": self.real(0, 1) for letter in "xyz"},
            "rounding": self.one_of("round", "truncate"),
            **self.policy(**options),
        }

    def crop_mirror_normalize(self):
        pad_output = "C" in self.layout and bool(self.shapes.all()) and self.one_of(False, True)
        shuffled = "".join(self.rng.permutation(list(self.layout)))
        return self.crop(channels=not pad_output) | {
            "mean": self.real(0, 200, self.channels()),
            "std": self.real(1, 60, self.channels()),
            "scale": self.one_of(1.0, 2.5),
            "shift": self.one_of(0.0, 20.0),
            "mirror": self.whole(0, 1),
            "output_layout": self.one_of(
                "", "C" * ("C" in self.layout) + self.layout.replace("C", ""), shuffled
            ),
            "pad_output": pad_output,
            "dtype": self.dtype(),
        }

    def slice(self):
        axes = self.axes()
        sides = self.shapes[:, axes].max(axis=0)
        ends = self.one_of(
            {"start": self.whole(-5, sides), "shape": self.whole(0, sides + 8)},
            {"start": self.whole(-2, sides // 2), "end": self.whole(sides // 2, sides + 2)},
            {"rel_start": self.real(-0.5, 1, len(axes)), "rel_shape": self.real(0, 1.5, len(axes))},
            {"rel_start": self.real(0, 0.5, len(axes)), "rel_end": self.real(0.5, 1, len(axes))},
        )
        return ends | self.named(axes) | self.policy(channels=self.layout.find("C") not in axes)

    def erase(self):
        axes, normalized = self.axes(), self.one_of(False, True)
        sides = np.ones(len(axes)) if normalized else self.shapes[:, axes].max(axis=0)
        sides = np.tile(sides, self.rng.integers(1, 4))
        return self.named(axes) | {
            "anchor": self.real(-0.2 * sides, sides),
            "shape": self.real(-0.1 * sides, sides),
            "fill_value": self.whole(0, 100, self.channels(), "f4"),
            "normalized": normalized,
            "centered_anchor": self.one_of(False, True),
        }

    def pad(self):
        axes = self.axes()
        return {
            "axes": axes,
            "shape": self.whole(1, self.shapes[:, axes].max(axis=0) + 4),
            "align": self.one_of(1, 1, 2, 3),
            "fill_value": self.whole(0, 100, dtype="f4"),
        }

    def flip(self):
        return {name: self.whole(0, 1) for name in ("horizontal", "vertical", "depthwise")}

    def coord_flip(self):
        flips = {f"flip_{letter}": self.whole(0, 1) for letter in "xyz"}
        return flips | {f"center_{letter}": self.real(-9, 9) for letter in "xyz"}

    def transpose(self):
        return {"perm": self.rng.permutation(self.batch.ndim).tolist()}

    def cast(self):
        return {"dtype": self.one_of(self.dtype(), self.one_of(*specimens.DTYPES))}

    def lookup_table(self):
        return self.cast() | {
            "keys": self.whole(0, self.one_of(200, 400), 150, constant=True),
            "values": self.real(-50, 300, 150, constant=True),
            "default_value": self.one_of(0.0, 7.0),
        }

    def brightness(self):
        shift = self.one_of(0.0, self.real(-0.3, 0.3))
        return {"brightness": self.real(0, 2), "brightness_shift": shift, "dtype": self.dtype()}

    def contrast(self):
        centre = self.one_of({}, {"contrast_center": self.real(0, 200)})
        return {"contrast": self.real(0, 2), "dtype": self.dtype()} | centre

    def brightness_contrast(self):
        return self.brightness() | self.contrast()

    def hue(self):
        return {"hue": self.real(-400, 400), "dtype": self.dtype()}

    def saturation(self):
        return {"saturation": self.real(-1, 2), "dtype": self.dtype()}

    def hsv(self):
        return self.hue() | self.saturation() | {"value": self.real(0, 2)}

    def color_twist(self):
        gains = {"brightness": self.real(0, 2), "contrast": self.real(0, 2)}
        return self.hue() | self.saturation() | gains

    def normalize(self):
        axes = self.axes()
        shapes = np.where(np.isin(range(self.batch.ndim), axes), 1, self.shapes)
        given = {
            name: self.one_of(
                self.real(1, 90),
                Each(self.rng.uniform(1, 90, shape).astype("f4") for shape in shapes),
            )
            for name in ("mean", "stddev")
            if self.rng.random() < 0.3
        }
        return given | {
            "axes": axes,
            "ddof": self.one_of(0, 1),
            "epsilon": self.one_of(0.0, 0.5),
            "scale": self.one_of(1.0, 40.0),
            "shift": self.one_of(0.0, 100.0),
            "dtype": self.dtype(),
        }

    def filters(self):
        return {
            "interp_type": self.one_of("nn", "linear", "linear", "cubic", "lanczos3", "gaussian"),
            "antialias": self.one_of(True, True, False),
            "dtype": self.one_of(self.batch.dtype.name, "f4"),
        }

    def resize(self):
        sides = self.shapes[:, [self.layout.index(c) for c in "DHW" if c in self.layout]].max(
            axis=0
        )
        signs = self.rng.choice([1, 1, 1, -1], len(sides))
        size = self.some(lambda: self.rng.integers(1, np.minimum(2 * sides, 60) + 2) * signs)
        ends = [self.real(-0.2 * sides, 0.4 * sides), self.real(0.6 * sides + 0.2, 1.2 * sides)]
        region = dict(zip(("roi_start", "roi_end"), ends[:: self.one_of(1, 1, -1)], strict=True))
        return {"size": size} | self.filters() | self.one_of({}, region)

    def random_resized_crop(self):
        return {"size": self.whole(1, 40, 2, constant=True), "seed": 5} | self.filters()


TWISTS = ("color_twist", "hsv", "hue", "saturation")
GAINS = ("brightness_contrast", "brightness", "contrast")
EXACT = ("crop", "slice", "erase", "pad", "flip", "transpose", "cast", "lookup_table")
INEXACT = (*TWISTS, *GAINS, "crop_mirror_normalize", "normalize", "resize", "coord_flip")


def suits(name, batch):
    layout, shapes = batch.layout, batch.shapes
    if name in TWISTS + GAINS and batch.dtype == bool:
        return False
    if name in TWISTS:
        return "C" in layout and all(shape[layout.index("C")] == 3 for shape in shapes)
    if name in ("resize", "random_resized_crop"):
        return ("DHW" if "D" in layout else "HW") in layout and np.all(shapes)
    if name in ("crop", "crop_mirror_normalize", "flip"):
        return "H" in layout and "W" in layout
    if name == "coord_flip":
        return batch.ndim == 2 and all(0 < shape[1] <= 3 for shape in shapes)
    if name == "lookup_table":
        return batch.dtype.kind != "f"
    return batch.ndim > 0 or name == "cast"


def batch_for(rng, name, dtypes=specimens.DTYPES, layouts=(*specimens.LAYOUTS, "W"), **options):
    """Return a random batch, laid out awkwardly, that an operator accepts."""
    while True:
        layout = "WC" if name == "coord_flip" else one_of(rng, layouts[0], one_of(rng, *layouts))
        dtype = one_of(rng, dtypes[len(dtypes) > 8], one_of(rng, *dtypes))
        samples = specimens.samples(rng, layout, dtype, **options)
        if len({x.shape for x in samples}) == 1 and rng.random() < 0.5:
            batch = og.Batch(specimens.disguised(rng, [np.stack(samples)])[0], layout)
        else:
            batch = og.Batch(specimens.disguised(rng, samples), layout)
        if suits(name, batch):
            return batch


def assert_near(found, exact, share=2e-6, peak=300):
    """Compare with unrounded values, allowing for arithmetic in single precision."""
    assert found.shape == exact.shape
    slack = share * max(np.abs(exact).max(initial=0), peak)
    if found.dtype.kind == "f":
        with np.errstate(over="ignore"):
            fits = np.abs(exact) + slack < np.finfo(found.dtype).max
        eps = np.finfo(found.dtype).eps
        np.testing.assert_allclose(found[fits], exact[fits], rtol=eps, atol=slack)
    elif found.dtype != bool:
        limits = np.iinfo(found.dtype)
        exact = exact.clip(float(limits.min), float(limits.max))
        np.testing.assert_allclose(found.astype(float), exact, rtol=0, atol=0.5 + slack)


def check_against_formula(name, seed, place=lambda batch: batch):
    rng = np.random.default_rng([seed, *name.encode()])
    batch = place(batch_for(rng, name))
    call, before = Draw(rng, batch).call(name), [x.copy() for x in batch]
    result = call(batch)
    try:
        assert result.dtype == call.arguments.get("dtype", batch.dtype) or name == "coord_flip"
        for x, kept, found, expected in zip(
            batch, before, result, call.expected(batch), strict=True
        ):
            assert np.array_equal(x, kept)
            assert not np.may_share_memory(x, found)
            if name in EXACT:
                np.testing.assert_array_equal(found, expected, strict=True)
            else:
                # Contrast about half of a wide integer's range cancels large numbers.
                wide = name in GAINS and batch.dtype.kind != "f"
                assert_near(found, expected, peak=np.iinfo(x.dtype).max if wide else 600)
    except AssertionError as error:
        error.add_note(f"seed {seed}: {call} on {batch}, strides {[x.strides for x in batch]}")
        raise
