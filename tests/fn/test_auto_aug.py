"""`auto_aug`: DALI's recorded results, the choices that it makes, and users' own augmentations."""

import runpy
from collections import Counter
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from augmenting import NAMES, RECORDED, assert_close, definitions, picture, recorded_case, run

import ogive as og
from ogive import fn
from ogive.compat import dali
from ogive.compat.dali.auto_aug import core as dali_core
from ogive.fn.auto_aug import augmentations as a
from ogive.fn.auto_aug.auto_augment import apply_auto_augment, auto_augment
from ogive.fn.auto_aug.core import Augmentation, Policy, augmentation, select, signed_bin
from ogive.fn.auto_aug.rand_augment import apply_rand_augment, get_rand_augment_suite, rand_augment
from ogive.fn.auto_aug.trivial_augment import apply_trivial_augment, trivial_augment_wide
from ogive.kernels.compiler import machine

IMAGE = picture(7, 9, 3)
SUITE = get_rand_augment_suite(max_translate_abs=8)


def pipeline(graph, samples, layout="HWC", **options):
    def define():
        return graph(fn.external_source(cycle([samples]), layout=layout))

    return og.pipeline_def(define, batch_size=len(samples), seed=0, prefetch=0, **options)()


def assert_same(found, expected):
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, other, strict=True)


def as_users(x):
    """Return the same augmentation as a function of a user's, which makes it a branch."""
    settings = x.mag_range, x.randomly_negate, x.mag_to_param
    return Augmentation(lambda data, parameter: x.op(data, parameter), *settings)


@pytest.mark.parametrize("name", NAMES)
def test_each_magnitude_gives_dalis_recorded_result(name):
    with np.load(RECORDED) as recorded:
        assert_close(name, recorded_case(dali, name), recorded[name])


def test_suites_and_policies_are_dalis():
    with np.load(RECORDED) as recorded:
        assert definitions(dali) == recorded["definitions"].astype(str).tolist()


def test_equalize_is_the_operator_and_color_is_saturation():
    image = picture(40, 30, 3)
    image[..., 1] = 7
    np.testing.assert_array_equal(a.equalize(image), fn.equalize(image))
    difference = a.color.op(image, 1.7).astype(int) - fn.saturation(image, saturation=1.7)
    assert np.abs(difference).max() <= 1


@pytest.mark.parametrize("shapes", [[(7, 9)], [(9, 7), (8, 12), (0, 5)], [(2, 7, 9), (3, 8, 9)]])
def test_families_give_what_each_augmentation_gives_alone(shapes):
    samples = [picture(*shapes[i % len(shapes)], 3, seed=i) for i in range(45)]
    layout = "FHWC"[-samples[0].ndim :]
    alone = list(map(as_users, SUITE))
    mixed = [(x, y)[i % 2] for i, (x, y) in enumerate(zip(SUITE, alone, strict=True))]
    for apply in (partial(apply_rand_augment, n=2, m=20), apply_trivial_augment):
        expected = apply(alone, og.Batch(samples, layout), seed=3)
        assert_same(apply(SUITE, og.Batch(samples, layout), seed=3), expected)
        for suite in (SUITE, mixed):
            (found,) = pipeline(partial(apply, suite, seed=3), samples, layout).run()
            assert found.layout == layout
            assert_same(found, expected)


def test_all_frames_get_one_augmentation_and_their_own_statistics():
    videos = np.stack([picture(3, 7, 9, 3, seed=i) for i in range(40)])
    found = rand_augment(og.Batch(videos), 2, 9, seed=1).numpy()
    for frame in range(3):
        assert_same(found[:, frame], rand_augment(og.Batch(videos[:, frame]), 2, 9, seed=1))


def test_strides_and_threads_change_nothing_and_the_input_is_kept():
    images = np.stack([picture(64, 80, 3, seed=i) for i in range(48)])
    before, expected = images.copy(), auto_augment(og.Batch(images), seed=5)
    backward = np.asfortranarray(images[:, ::-1])[:, ::-1]
    for threads, given in [(1, backward), (3, images)]:
        (found,) = pipeline(partial(auto_augment, seed=5), given, threads=threads).run()
        assert_same(found, expected)
    np.testing.assert_array_equal(images, before)
    unchanged = apply_rand_augment([a.identity, a.invert], og.Batch(images), 1, 0, seed=0)
    assert not any(np.shares_memory(x, images) for x in unchanged)


@pytest.mark.parametrize("widths", [(24, 24, 24), (24, 31, 48)])
def test_later_batches_compile_nothing(widths, monkeypatch):
    def graph(images):
        images = fn.flip(images, horizontal=fn.random.coin_flip())
        return fn.crop_mirror_normalize(rand_augment(images, 2, 9, fill_value=3), crop=(24, 24))

    pipe = pipeline(graph, [picture(24, w, 3, seed=i) for i, w in enumerate(widths)])
    pipe.run()
    compiled, original = [], machine.generated_code
    monkeypatch.setattr(machine, "generated_code", lambda x: compiled.append(x) or original(x))
    assert len({pipe.run()[0].numpy().tobytes() for _ in range(40)}) == 40
    assert not compiled


def tag(number, **settings):
    """Return an augmentation that appends two digits: its number, and 5 plus its magnitude."""

    def append(data, magnitude):
        return data * 100 + (10 * number + 5) + (0 if magnitude is None else magnitude)

    return augmentation(append, mag_to_param=np.int32, name=str(number), **settings)


TAGS = [tag(1), tag(2, mag_range=(1, 3)), tag(3, mag_range=np.arange(1, 4), randomly_negate=True)]
ONE_ROUND = {15: 1 / 3, 27: 1 / 3, 33: 1 / 6, 37: 1 / 6}
STEPS = [[(TAGS[0], 0.2, None), (TAGS[2], 0.5, 2)], [(TAGS[1], 1, 0)]]


@pytest.mark.parametrize(
    ("apply", "shares"),
    [
        (
            lambda x: apply_rand_augment(TAGS, x, 2, 1, 3, seed=0),
            {100 * i + j: p * q for i, p in ONE_ROUND.items() for j, q in ONE_ROUND.items()},
        ),
        (
            lambda x: apply_trivial_augment(TAGS, x, 3, seed=0),
            {15: 1 / 3}
            | dict.fromkeys([26, 27, 28], 1 / 9)
            | dict.fromkeys([32, 33, 34, 36, 37, 38], 1 / 18),
        ),
        (
            lambda x: apply_auto_augment(Policy("", 3, STEPS), x, seed=0),
            {26: 0.5, 0: 0.2, 15: 0.05, 32: 0.1, 38: 0.1, 1532: 0.025, 1538: 0.025},
        ),
        (lambda x: TAGS[2](x, magnitude_bin=0), {34: 0.5, 36: 0.5}),
    ],
)
def test_choices_have_their_probabilities(apply, shares):
    count = 4000
    found = Counter(apply(og.Batch(np.zeros(count, np.int32))).numpy().tolist())
    assert found.keys() == shares.keys()
    for code, share in shares.items():
        assert abs(found[code] - count * share) < 6 * (count * share) ** 0.5


def test_a_users_augmentation_sees_only_its_samples_and_its_arguments():
    seen = []

    @augmentation
    def paint(data, _, colour, unused=None):
        return fn.python_function(data, function=lambda x: seen.append(1) or x * 0 + colour)

    graph = partial(apply_rand_augment, [a.invert, paint, a.rotate], n=1, m=0, colour=9)
    (found,) = pipeline(partial(graph, fill_value=None), [IMAGE] * 60).run()
    kinds = [(x == 9).all() + 2 * (x == 255 - IMAGE).all() + 3 * (x == IMAGE).all() for x in found]
    assert set(kinds) == {1, 2, 3}
    assert len(seen) == kinds.count(1)


def test_a_subclass_may_change_how_a_built_in_is_called():
    class Twice(Augmentation):
        def __call__(self, data, **arguments):
            return super().__call__(super().__call__(data, **arguments), **arguments)

    twice = a.invert.augmentation(augmentation_cls=Twice)
    np.testing.assert_array_equal(apply_trivial_augment([twice], IMAGE), IMAGE)


def test_users_augmentations_work_on_dalis_nodes_and_may_branch():
    @dali_core.augmentation(mag_range=(1, 1), randomly_negate=True, param_device="auto")
    def halve(data, sign, interp_type):
        assert isinstance(data, dali.data_node.DataNode)
        assert interp_type is dali.types.INTERP_NN
        if sign > 0:
            data = data // dali.types.Constant(2).uint8()
        return data

    @dali.pipeline_def(batch_size=40, num_threads=1, device_id=None, enable_conditionals=True)
    def graph():
        images = dali.fn.external_source(lambda: [IMAGE] * 40, layout="HWC")
        suite = [halve, a.rotate.augmentation((180, 180))]
        return apply_rand_augment(suite, images, 1, 0, interp_type=dali.types.INTERP_NN, seed=1)

    found = {x.tobytes() for x in graph().run()[0].as_array()}
    assert found == {x.tobytes() for x in (IMAGE, IMAGE // 2, IMAGE[::-1, ::-1])}


def test_select_and_signed_bins_in_dalis_graphs():
    def graph(images, index):
        signed = dali_core.signed_bin(1, shape=(2,))
        shift = partial(a.translate_x_no_shape.augmentation((0, 2)), num_magnitude_bins=2)
        back = partial(a.translate_x_no_shape.augmentation((0, -2)), num_magnitude_bins=2)
        images = back(shift(images, magnitude_bin=signed[1]), magnitude_bin=signed[1])
        return dali_core.select([a.identity, a.invert], index, data=images)

    found = np.stack(run(dali, graph, [IMAGE] * 20, np.arange(20) % 2))
    assert (found[::2, :, 2:-2] == IMAGE[:, 2:-2]).all()
    assert (found[1::2, :, 2:-2] == 255 - IMAGE[:, 2:-2]).all()
    assert set((found[::2, 0, 0, 0] == 128).tolist()) == {True, False}


def test_select_runs_at_once_only_what_is_selected():
    ops = [lambda x: (x, x + 1), lambda _: 1 / 0, lambda x: (x * 2, x)]
    first, second = select(ops, og.Batch([2, 0]), og.Batch(np.int32([5, 7])))
    assert (first.numpy().tolist(), second.numpy().tolist()) == ([10, 7], [5, 8])


@pytest.mark.parametrize("shape", [lambda x: x.shape(), lambda x: [x.shape()[0], x.shape()[1]]])
def test_translations_follow_each_samples_shape(shape):
    def graph(images):
        half = {"magnitude_bin": signed_bin(1, 0), "num_magnitude_bins": 3, "shape": shape(images)}
        return a.translate_y(a.translate_x(images, **half), **half)

    samples = [picture(4, 10, 3), picture(8, 6, 3)]
    for found, x in zip(pipeline(graph, samples).run()[0], samples, strict=True):
        (h, w), expected = np.array(x.shape[:2]) // 2, np.full_like(x, 128)
        expected[h:, w:] = x[:h, :w]
        np.testing.assert_array_equal(found, expected)


def test_a_rotation_may_grow_the_image():
    found = a.rotate.op(IMAGE, 30.0, rotate_keep_size=False)
    assert_close("rotate", [found], [fn.rotate(IMAGE, angle=30, fill_value=128)])


def test_excluded_augmentations_are_never_chosen():
    others = [x.name for x in SUITE if x.name != "solarize"]
    found = rand_augment(og.Batch([IMAGE] * 20), 1, 30, excluded=others, shape=[7, 9])
    assert_same(found, [255 - IMAGE] * 20)


def test_nothing_to_do():
    for same in (rand_augment(IMAGE, 0, 3), apply_auto_augment(Policy("", 1, [[]]), IMAGE)):
        np.testing.assert_array_equal(same, IMAGE)
        assert not np.shares_memory(same, IMAGE)
    assert not np.shares_memory(a.identity(IMAGE), IMAGE)
    assert len(trivial_augment_wide(og.Batch([IMAGE])[:0])) == 0
    for shape in [(0, 5, 3), (0, 4, 5, 3)]:
        assert auto_augment(np.zeros(shape, np.uint8)).shape == shape


def test_augmentations_that_share_a_name_are_numbered():
    policy = Policy("", 3, [[(a.rotate, 1, 2), (a.rotate.augmentation((0, 5)), 1, 2)]])
    assert [*policy.augmentations] == ["0__rotate", "1__rotate"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: rand_augment(IMAGE / 255, 2, 9), "must be uint8, not float64"),
        (lambda: rand_augment(og.Batch([IMAGE], "CHW"), 2, 9), "must be HWC or FHWC"),
        (lambda: rand_augment(IMAGE[..., :1], 2, 9), r"sample 0: shape \(7, 9, 1\) has not the 3"),
        (lambda: a.invert(og.Batch([IMAGE, IMAGE[..., :2]])), "sample 1: it has 2 channels"),
        (lambda: rand_augment(IMAGE, 2, 31), "rand_augment: m must be from 0 to 30, not 31"),
        (lambda: rand_augment(IMAGE, -1, 9), "n must be from 0 to 100"),
        (lambda: rand_augment(IMAGE, 2, 9, 10**9), "num_magnitude_bins must be from 1 to"),
        (lambda: rand_augment(IMAGE, 2, 9, excluded=["blur"]), "excluded must be one of"),
        (lambda: rand_augment(IMAGE, 2, 9, excluded="rotate"), "must be a list of names"),
        (lambda: rand_augment(IMAGE, 2, 9, interp_type="cubic"), "interp_type must be one of"),
        (lambda: rand_augment(IMAGE, 2, 9, fill_value=[1, 2]), "fill_value must be one finite"),
        (lambda: rand_augment(IMAGE, 2, 9, max_translate_rel=0.1), "needs a shape"),
        (lambda: rand_augment(IMAGE, 2, 9, max_translate_abs=np.nan), "must be finite"),
        (lambda: rand_augment(IMAGE, 2, 9, shape=[1]), "shape must hold 3 or 2 numbers"),
        (lambda: auto_augment(IMAGE, shape=[7, 9], max_translate_abs=1), "does not go with"),
        (lambda: auto_augment(IMAGE, "mnist"), "policy_name must be one of"),
        (lambda: apply_auto_augment(IMAGE, IMAGE), "must be a Policy"),
        (lambda: apply_auto_augment(Policy("p", 3, []), IMAGE), "the policy p is empty"),
        (lambda: apply_trivial_augment([], IMAGE), "no augmentation to choose"),
        (lambda: apply_trivial_augment([np.flip], IMAGE), "is no augmentation"),
        (lambda: apply_trivial_augment([a.invert], IMAGE, fill=1), "takes the argument fill"),
        (lambda: apply_trivial_augment([a.translate_x], IMAGE), "needs the argument shape"),
        (lambda: apply_trivial_augment(TAGS, IMAGE), "lists 3 magnitudes"),
        (lambda: a.rotate(IMAGE), "rotate: it has a mag_range, so give a magnitude_bin"),
        (lambda: a.rotate(IMAGE, magnitude_bin=1), "num_magnitude_bins must be a whole number"),
        (lambda: a.rotate.op(IMAGE, np.nan), "must be finite"),
        (lambda: a.contrast.op(IMAGE, 1e300), "below 1e15"),
        (lambda: rand_augment(IMAGE, 2, 9, shape=[1e300, 1]), "shape is far too large"),
        (lambda: a.shear_x.op(IMAGE, [1, 1]), "flattens the image"),
        (lambda: a.solarize_add_shift(128), "less than 128"),
        (
            lambda: TAGS[2](og.Batch([1, 2]), magnitude_bin=og.Batch([0, 3])),
            "sample 1: magnitude_bin must be a whole number from 0 to 2, not 3",
        ),
        (
            lambda: apply_trivial_augment([a.shear_x.augmentation(mag_to_param=None)], IMAGE),
            "the parameter of shear_x must be 2 numbers",
        ),
        (
            lambda: apply_trivial_augment([TAGS[1].augmentation(mag_to_param=np.arange)], IMAGE),
            "one dtype and shape",
        ),
        (lambda: select([a.identity], 1, IMAGE), "there is no branch 1"),
        (lambda: select(a.identity, 0, IMAGE), "select: ops must be a list"),
        (lambda: select([], 0, IMAGE), "select: ops must be a list"),
        (lambda: rand_augment(IMAGE, 2, 9, monotonic_mag="no"), "monotonic_mag must be"),
        (lambda: rand_augment(IMAGE, 2, 9, interp_type=IMAGE), "interp_type must be"),
        (lambda: get_rand_augment_suite(use_shape=IMAGE), "use_shape must be"),
        (lambda: a.rotate.augmentation(augmentation_cls=int), "must be a subclass"),
        (lambda: a.rotate.augmentation(randomly_negate=IMAGE), "randomly_negate must be"),
        (lambda: a.rotate.augmentation(name=IMAGE), "name must be a string"),
        (lambda: augmentation(max), "augmentation: max "),
        (lambda: augmentation(a.rotate), "is an augmentation already"),
        (lambda: augmentation(lambda x: x), "the data and a parameter"),
        (lambda: a.rotate.augmentation((0, 1, 2)), "the first and last magnitudes"),
        (lambda: Policy("", 3, [[(a.rotate, 1.5, 0)]]), "probability of rotate must be from 0"),
        (lambda: Policy("", 3, [[(a.rotate, 1, 3)]]), "bin of rotate must be from 0 to 2"),
        (lambda: Policy("", 3, [(a.rotate, 1, 2)]), "a step must be a list"),
    ],
)
def test_bad_input_is_refused_by_name(call, words):
    with pytest.raises(og.OgiveError, match=words):
        call()


@pytest.mark.parametrize("method", ["auto", "rand", "trivial"])
def test_the_example_prepares_photos(method, photos, capsys):
    program = runpy.run_path(Path(__file__).parents[2] / "examples" / "auto_augment.py")
    program["main"](str(photos), method)
    assert capsys.readouterr().out.count("shape (16, 3, 224, 224), from -2.12 to 2.64") == 2
