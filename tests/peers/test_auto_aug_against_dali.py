"""`auto_aug` agrees with DALI's, in its results and its choices. Run it with `make test-peers`."""

import inspect
from collections import Counter

import numpy as np
import pytest
from augmenting import (
    GEOMETRIC,
    MODULES,
    NAMES,
    POLICIES,
    assert_close,
    at_every_magnitude,
    modules,
    picture,
    run,
    suites,
)
from nvidia import dali
from scipy.stats import chi2_contingency

from ogive.compat import dali as stand_in

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("title", ["rand ", "old pixels", "wide shape", "image_net fractions"])
def test_every_augmentation_of_a_suite_at_every_magnitude(title):
    (ours, count), (theirs, _) = suites(stand_in)[title], suites(dali)[title]
    sample = picture(83, 121, 3)
    for own, other in zip(ours, theirs, strict=True):
        found = at_every_magnitude(stand_in, own, sample, count)
        assert_close(own.name, found, at_every_magnitude(dali, other, sample, count))


def both(name, sample, options=lambda _: {}):
    return [
        at_every_magnitude(x, getattr(modules(x).augmentations, name), sample, 7, **options(x))
        for x in (stand_in, dali)
    ]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(3, 20, 31, 3), (1, 1, 3), (33, 18, 1), (9, 40, 4)])
def test_videos_and_other_shapes(name, shape):
    if (name, shape[-1]) not in [("color", 1), ("color", 4), ("contrast", 4)]:
        assert_close(name, *both(name, picture(*shape)))


@pytest.mark.parametrize("name", ["equalize", "auto_contrast", "contrast"])
@pytest.mark.parametrize("seed", range(10))
def test_images_of_few_values(name, seed):
    rng = np.random.default_rng(seed)
    sample = rng.choice(rng.integers(0, 256, 1 + seed**2, np.uint8), (40, 30, 3))
    assert_close(name, *both(name, sample))


@pytest.mark.parametrize("name", GEOMETRIC)
@pytest.mark.parametrize("fill", [None, 0, 200])
@pytest.mark.parametrize("interpolation", ["INTERP_NN", "INTERP_LINEAR"])
def test_options_of_the_geometric_augmentations(name, fill, interpolation):
    def options(package):
        chosen = {"fill_value": fill, "interp_type": getattr(package.types, interpolation)}
        return chosen | {"rotate_keep_size": fill != 0}

    # A position on the border between two pixels may be rounded either way.
    outliers = 0.02 * (interpolation == "INTERP_NN")
    assert_close(name, *both(name, picture(61, 290, 3), options), outliers)


def tagging(package, augmentation, number):
    """Return an augmentation with the same range that appends its number and its magnitude."""

    def tag(data, magnitude):
        code = number * 64 if magnitude is None else number * 64 + 32 + magnitude
        return package.fn.cast(data, dtype=package.types.INT32) * 1024 + code

    count = None if augmentation.mag_range is None else (0, 10)
    return modules(package).core.augmentation(
        tag,
        mag_range=count,
        randomly_negate=augmentation.randomly_negate,
        mag_to_param=np.int32,
        name=augmentation.name,
    )


def choices(package, method):
    """Count how often each sequence of augmentations and signed magnitudes is chosen."""
    m = modules(package)
    suite = m.rand_augment.get_rand_augment_suite()
    tags = [tagging(package, x, i + 1) for i, x in enumerate(suite)]
    if method in POLICIES:
        policy = getattr(m.auto_augment, f"get_{method}_policy")()
        used = enumerate(policy.augmentations.items())
        named = {name: tagging(package, x, i + 1) for i, (name, x) in used}
        steps = [[(named[x.name], p, k) for x, p, k in sub] for sub in policy.sub_policies]
        policy = m.core.Policy(method, 11, steps)

    def graph(data):
        data = package.fn.cast(data, dtype=package.types.INT32)
        if method == "rand":
            return m.rand_augment.apply_rand_augment(tags, data, 2, 9, 11)
        if method == "trivial":
            return m.trivial_augment.apply_trivial_augment(tags, data, 11)
        return m.auto_augment.apply_auto_augment(policy, data)

    return Counter(x.item() for x in run(package, graph, [np.zeros((1, 1, 1), np.uint8)] * 20_000))


@pytest.mark.parametrize("method", ["rand", "trivial", *POLICIES])
def test_choices_are_as_frequent(method):
    ours, theirs = choices(stand_in, method), choices(dali, method)
    table = np.array([[ours[x], theirs[x]] for x in ours | theirs])
    assert len(table) > 30
    assert table[table.sum(axis=1) > 20].all()
    assert chi2_contingency(table).pvalue > 1e-4


@pytest.mark.parametrize("module", MODULES)
def test_has_every_public_name_with_the_same_arguments(module):
    ours, theirs = getattr(modules(stand_in), module), getattr(modules(dali), module)
    for name, other in vars(theirs).items():
        if not name.startswith("_") and getattr(other, "__module__", "").startswith(
            theirs.__name__
        ):
            own, other = (inspect.signature(x).parameters for x in (getattr(ours, name), other))
            assert [(k, x.default) for k, x in own.items()] == [
                (k, x.default) for k, x in other.items()
            ]
        elif isinstance(other, modules(dali).core._Augmentation):
            own, other = (inspect.signature(x.op).parameters for x in (getattr(ours, name), other))
            assert [*own][2:] == [*other][2:]
