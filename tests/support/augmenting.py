"""Programs that use `auto_aug`. Each takes the package to run on: DALI's, or ogive's stand-in."""

from importlib import import_module
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np

RECORDED = Path(__file__).parents[1] / "data" / "dali" / "auto_aug.npz"
MODULES = ("augmentations", "auto_augment", "core", "rand_augment", "trivial_augment")
EXACT = ["posterize", "solarize", "solarize_add", "invert", "equalize", "auto_contrast", "identity"]
GEOMETRIC = ["shear_x", "shear_y", "translate_x", "translate_y", "rotate"]
GEOMETRIC += ["translate_x_no_shape", "translate_y_no_shape"]
NAMES = [*GEOMETRIC, "brightness", "contrast", "color", "sharpness", *EXACT]
POLICIES = ["image_net", "reduced_image_net", "svhn", "reduced_cifar10"]


def modules(dali):
    return SimpleNamespace(**{x: import_module(f"{dali.__name__}.auto_aug.{x}") for x in MODULES})


def picture(*shape, seed=0):
    """Return noise whose channels, and frames, each span a different part of the values."""
    rng = np.random.default_rng(seed)
    low, high = (
        rng.integers(a, b, (*shape[:-3], 1, 1, shape[-1])) for a, b in [(0, 90), (150, 256)]
    )
    return rng.integers(low, high, shape).astype(np.uint8)


def run(dali, graph, samples, *columns):
    """Return the samples that `graph(data, *columns)` gives for one batch."""

    needed = dali.__name__ == "nvidia.dali"

    @dali.pipeline_def(
        batch_size=len(samples), num_threads=1, device_id=None, seed=1, enable_conditionals=needed
    )
    def pipeline():
        layout = "FHWC"[-samples[0].ndim :]
        data = dali.fn.external_source(cycle([samples]), layout=layout)
        return graph(data, *[dali.fn.external_source(cycle([x])) for x in columns])

    (output,) = pipeline().run()
    assert output.layout() == "FHWC"[-samples[0].ndim :]
    return [np.array(output.at(i)) for i in range(len(samples))]


def at_every_magnitude(dali, augmentation, sample, count, **options):
    """Return the results for each of `count` bins, and for both signs if it has two."""
    signs = 1 + bool(augmentation.randomly_negate)
    rows = np.arange(1 if augmentation.mag_range is None else signs * count, dtype=np.int32)
    signed_bin = modules(dali).core.signed_bin

    def graph(data, bins, negated):
        magnitude, shape = signed_bin(bins, negated), sample.shape[-3:-1]
        return augmentation(
            data, magnitude_bin=magnitude, num_magnitude_bins=count, shape=shape, **options
        )

    return run(dali, graph, [sample] * len(rows), rows // signs, rows % signs)


def recorded_case(dali, name):
    augmentation = getattr(modules(dali).augmentations, name)
    if name.endswith("no_shape"):  # The default range would move a small image out of sight.
        augmentation = augmentation.augmentation((0, 5.5))
    return np.stack(at_every_magnitude(dali, augmentation, picture(7, 9, 3), 11))


def suites(dali):
    """Return all the lists of augmentations, by a name, with each one's number of bins."""
    m, found = modules(dali), {}
    for title, limits in [
        ("", {}),
        ("pixels", {"max_translate_abs": (3, 7)}),
        ("shape", {"use_shape": True}),
        ("fractions", {"use_shape": True, "max_translate_rel": (0.2, 0.4)}),
    ]:
        found[f"rand {title}"] = m.rand_augment.get_rand_augment_suite(**limits), 31
        found[f"old {title}"] = m.rand_augment.get_rand_augment_non_monotonic_suite(**limits), 31
        found[f"wide {title}"] = m.trivial_augment.get_trivial_augment_wide_suite(**limits), 31
        for name in POLICIES:
            given = {} if name == "reduced_image_net" else limits
            policy = getattr(m.auto_augment, f"get_{name}_policy")(**given)
            found[f"{name} {title}"] = [*policy.augmentations.values()], policy.num_magnitude_bins
    return found


def definitions(dali):
    """Return, as lines of text, the ranges of every suite and the steps of every policy."""
    lines = []
    for title, (suite, count) in suites(dali).items():
        for x in suite:
            ends = [np.float32(end) for end in x.mag_range or ()]
            parameters = [np.round(np.float64(x.mag_to_param(end)), 5).tolist() for end in ends]
            lines.append(f"{title} {count} {x.name} {bool(x.randomly_negate)} {parameters}")
    for name in POLICIES:
        policy = getattr(modules(dali).auto_augment, f"get_{name}_policy")()
        for steps in policy.sub_policies:
            lines.append(f"{policy.name} {[(x.name, float(p), m) for x, p, m in steps]}")
    return lines


def assert_close(name, found, expected, outliers=0.0):
    """Check that changes of single values are DALI's, and that other results are within 1."""
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    errors = np.concatenate(
        [(a.astype(int) - b).ravel() for a, b in zip(found, expected, strict=True)]
    )
    assert (np.abs(errors) > (name not in EXACT)).mean() <= outliers, name
    assert (errors != 0).mean() <= 0.1 + outliers, name
