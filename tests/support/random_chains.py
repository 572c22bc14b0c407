"""Random graphs of operators, which can be run one operator at a time or fused."""

import numpy as np
import specimens
from random_calls import EXACT, INEXACT, Call, Draw, batch_for, suits
from specimens import one_of

import ogive as og
from ogive import fn

_VIEWS = ("crop", "slice", "slice", "erase", "pad", "flip", "transpose", "color_twist")
_UNARY = (*EXACT, *INEXACT, *_VIEWS * 2, "random_resized_crop")
_BINARY = ("__add__", "__sub__", "__mul__", "__truediv__", "__lt__", "math.max", "math.atan2")
_SHAPELY = ("flip", "erase", "hue", "cast", "normalize", "lookup_table", "coord_flip")


class Chain:
    """Steps whose operands are earlier steps. Each is run at once as it is drawn."""

    def __init__(self, seed, place=lambda batch: batch):
        self.seed, self.rng, self.place = seed, np.random.default_rng(seed), place
        self.steps, self.values = [], []
        at = self._source(batch_for(self.rng, "cast", channels=one_of(self.rng, 3, None)))
        for _ in range(self.rng.integers(2, 7)):
            if sum(x.size for x in self.values[at]) < 200_000:
                at = self._unary(at, _UNARY) if self.rng.random() < 0.8 else self._binary(at)

    def _add(self, call, *operands):
        self.steps.append((call, operands))
        self.values.append(call(*(self.values[i] for i in operands)))
        return len(self.values) - 1

    def _source(self, batch):
        self.steps.append((None, ()))
        self.values.append(self.place(batch))
        return len(self.values) - 1

    def _unary(self, at, names):
        batch = self.values[at]
        name = one_of(self.rng, *(name for name in names if suits(name, batch)))
        return self._add(Draw(self.rng, batch).call(name), at)

    def _binary(self, at):
        rng, batch = self.rng, self.values[at]
        if batch.dtype == bool:
            at = self._add(Call("cast", {"dtype": "u1"}), at)
        other = at
        if rng.random() < 0.2:
            drawn = one_of(rng, {"range": [1, 9]}, {"values": [1, 4, 9]})
            other = self._add(Call("random.uniform", drawn | {"seed": 3}), at)
        elif rng.random() < 0.7:
            first = one_of(rng, 0, 0, rng.integers(batch.ndim + 1))
            kept, dtype = rng.random(batch.ndim) < 0.7, one_of(rng, "u1", "f4", "i2")
            shapes = np.where(kept, batch.shapes, 1)[:, first:]
            samples = specimens.disguised(rng, [specimens.values(rng, x, dtype) for x in shapes])
            other = self._source(og.Batch(samples, batch.layout[first:]))
        for _ in range(rng.integers(3)):
            other = self._unary(other, _SHAPELY)
        return self._add(Call(one_of(rng, *_BINARY), {}), *rng.permutation([at, other]))

    def fused(self, declared=True, threads=1, only=slice(None)):
        """Return the result of a pipeline, for `only` some samples."""

        def feed(samples):
            batch = og.Batch(samples)[only]
            if not declared:
                return fn.external_source([batch])
            return fn.external_source(
                [batch], layout=batch.layout, dtype=batch.dtype, ndim=batch.ndim
            )

        @og.pipeline_def(batch_size=len(self.values[0][only]), threads=threads)
        def graph():
            nodes = []
            for (call, operands), value in zip(self.steps, self.values, strict=True):
                nodes.append(
                    call(*(nodes[i] for i in operands), feed=feed) if call else feed(value)
                )
            return nodes[-1]

        return graph().run()[0]

    def check(self, only=slice(None), **options):
        try:
            assert_same_bits(self.fused(only=only, **options), self.values[-1][only])
        except Exception as error:
            steps = zip(self.steps, self.values, strict=True)
            error.add_note("\n".join([f"seed {self.seed}", *(f"{a} -> {b}" for a, b in steps)]))
            raise

    def check_alone(self):
        """Run one sample without the others. Draws follow a sample's place, so it is the first."""
        draws = any(call and "seed" in call.arguments for call, _ in self.steps)
        at = 0 if draws else self.rng.integers(len(self.values[0]))
        self.check(only=slice(at, at + 1))


def assert_same_bits(found, expected):
    """Only NaNs may differ: which one an instruction passes on follows its operands' order."""
    assert (found.dtype, found.layout, found.shapes) == (
        expected.dtype,
        expected.layout,
        expected.shapes,
    )
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b)
        assert a[a == a].tobytes() == b[b == b].tobytes()


def guard(seed):
    """Return what puts a batch's samples against unreadable pages, at alternating ends."""

    def place(batch):
        samples = [specimens.guarded(x, (seed + i) % 2) for i, x in enumerate(batch)]
        return og.Batch(samples, batch.layout)

    return place
