"""What all transforms share, the containers, and the user's own functions."""

import copy
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision_geometry import picture

import ogive as og
from ogive import fn
from ogive.compat.torchvision import transforms as t
from ogive.compat.torchvision import tv_tensors

IMAGES = [picture(6, 7, seed) for seed in range(16)]


def run(transform, **options):
    @og.pipeline_def(batch_size=16, prefetch=0, **options)
    def pipeline():
        return transform(fn.external_source(lambda: IMAGES, layout="HWC"))

    return pipeline().run()


def test_the_nesting_and_the_types_are_kept():
    boxes = tv_tensors.BoundingBoxes([1, 2, 3, 3], format="xywh", canvas_size=(6, 7))
    labels, mask = torch.ones(2, 2), tv_tensors.Mask(IMAGES[0][..., 0])
    given = [Image.fromarray(IMAGES[0]), {"boxes": boxes, "more": (mask, labels, "cat", 3)}]
    image, target = t.RandomHorizontalFlip(1)(given)
    assert isinstance(image, Image.Image)
    assert np.array_equal(image, IMAGES[0][:, ::-1])
    assert (target["boxes"].tolist(), target["boxes"].canvas_size) == ([[3, 2, 3, 3]], (6, 7))
    assert type(target["more"][0]) is tv_tensors.Mask
    assert target["more"][1:] == (labels, "cat", 3)
    assert boxes.tolist() == [[1, 2, 3, 3]]


def test_only_copies_of_boxes_are_boxes():
    boxes = tv_tensors.BoundingBoxes([1, 2, 3, 3], format="XYXY", canvas_size=(6, 7))
    for same in (
        boxes.clone(),
        boxes.to(float),
        copy.deepcopy(boxes),
        pickle.loads(pickle.dumps(boxes)),
    ):
        assert (type(same), same.canvas_size) == (tv_tensors.BoundingBoxes, (6, 7))
    assert type(boxes + 1) is torch.Tensor


def test_draws_follow_the_seed_of_torch_and_survive_pickling():
    transform = t.Compose([t.RandomApply([t.RandomCrop(3)]), t.RandomVerticalFlip()])

    def draws(transform, seed):
        torch.manual_seed(seed)
        return [transform(x).tobytes() for x in IMAGES]

    assert draws(transform, 0) == draws(pickle.loads(pickle.dumps(transform)), 0)
    assert draws(transform, 0) != draws(transform, 1)
    assert "RandomVerticalFlip(p=0.5)" in repr(transform)


def test_a_compose_gives_what_its_steps_give_in_turn():
    steps = [t.ToPILImage(), t.RandomCrop(5), t.ToImage(), t.ToDtype(torch.float32), t.Pad(1)]
    torch.manual_seed(0)
    whole = t.Compose(steps)(value := torch.from_numpy(IMAGES[0]).permute(2, 0, 1))
    torch.manual_seed(0)
    for step in steps:
        value = step(value)
    assert (type(whole), whole.tolist()) == (tv_tensors.Image, value.tolist())


def test_a_branch_runs_only_on_its_samples():
    seen = []

    def mirrored(image):
        seen.append(image)
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

    (batch,) = run(t.RandomApply([mirrored]), seed=0)
    flips = [np.array_equal(x, given[:, ::-1]) for x, given in zip(batch, IMAGES, strict=True)]
    same = list(map(np.array_equal, batch, IMAGES))
    assert 0 < sum(flips) == len(seen) == 16 - sum(same) < 16


def test_a_choice_has_its_odds():
    torch.manual_seed(0)
    choice = t.RandomChoice([t.CenterCrop(1), t.CenterCrop(2), t.CenterCrop(3)], p=[1, 0, 3])
    sides = [x[0] for x in choice(og.Batch(IMAGES * 25, "HWC")).shapes]
    np.testing.assert_allclose(np.bincount(sides), [0, 100, 0, 300], rtol=0.25)


def test_functions_get_what_torchvision_would_give_with_one_note(caplog):
    steps = [
        t.CenterCrop(5),
        lambda image: np.array(image.convert("L")),
        lambda array: array // 2,
        t.ToTensor(),
        lambda tensor: tensor.repeat(3, 1, 1),
        t.Normalize([0.1, 0.2, 0.3], [1]),
    ]
    (batch,) = run(t.Compose(steps))
    assert batch.layout == "CHW"
    assert np.array_equal(batch, [t.Compose(steps)(Image.fromarray(x)) for x in IMAGES])
    assert caplog.text.count("runs as Python") == 1


def test_a_function_gets_the_masks_boxes_and_labels_of_its_sample():
    def shifted(image, mask, boxes, label):
        assert (type(mask), mask.shape, boxes.canvas_size) == (tv_tensors.Mask, (1, 6, 7), (6, 7))
        return image, mask + 1, tv_tensors.wrap(boxes + 1, like=boxes), label + 1

    def transform(images):
        boxes = fn.external_source(lambda: np.int64([[[0, 0, 2, 2]]] * 16))
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(6, 7))
        labels = fn.external_source(lambda: np.arange(16))
        steps = t.Compose([shifted, t.RandomVerticalFlip(1)])
        return steps(images, tv_tensors.Mask(images[:, :, :1]), boxes, labels)

    _, masks, boxes, labels = run(transform)
    assert np.array_equal(masks, np.array(IMAGES)[:, ::-1, :, :1] + 1)
    assert (boxes[0].tolist(), labels.numpy().tolist()) == ([[1, 3, 3, 5]], list(range(1, 17)))


def test_lambda_takes_only_its_types():
    negate = t.Lambda(torch.neg, torch.Tensor)
    assert np.array_equal(run(negate)[0], IMAGES)
    assert run(t.Compose([t.ToTensor(), negate]))[0].numpy().max() < 0


def test_an_error_of_a_function_keeps_its_type_and_names_the_sample():
    with pytest.raises(ZeroDivisionError) as caught:
        run(t.Lambda(lambda image: 1 / 0), threads=1)
    assert "sample 0" in caught.value.__notes__[0]
    with pytest.raises(ValueError, match="returned 2 values for 1"):
        run(t.Lambda(lambda image: [image, image]))


def test_gradients_are_never_dropped_silently():
    x = torch.ones(1, 2, 2, requires_grad=True)
    for transform in (normalize := t.Normalize([0], [2]), t.Compose([normalize])):
        with pytest.raises(og.OgiveError, match="Normalize: the tensor requires gradients"):
            transform(x)
    with torch.no_grad():
        assert torch.equal(normalize(x), x / 2)


@pytest.mark.parametrize("hook", ["get_params", "make_params", "transform"])
def test_a_method_that_would_never_be_called_is_refused(hook):
    with pytest.raises(og.OgiveError, match=f"Mine: .* never call {hook}"):
        type("Mine", (t.RandomCrop,), {hook: lambda *_: 7})
    methods = {hook: lambda *_: 7, "forward": lambda self, x: getattr(self, hook)()}
    assert type("Mine", (t.RandomCrop,), methods)(2)(IMAGES[0]) == 7


@pytest.mark.parametrize("mode", ["HSV", "YCbCr", "F"])
def test_other_modes_are_not_taken_for_rgb_or_grey(mode):
    image = Image.fromarray(IMAGES[0]).convert(mode)
    for transform in (t.ColorJitter(0.5), t.Grayscale(3), t.RandomGrayscale(), t.RandAugment()):
        with pytest.raises(og.OgiveError, match=f'has the mode "{mode}"'):
            t.Compose([t.CenterCrop(4), transform])(image)
    assert t.ToPILImage()(image) is image


def test_pixels_that_no_pil_image_holds_are_refused():
    with pytest.raises(og.OgiveError, match="ToPILImage: no PIL image has 3 channels of int64"):
        t.ToPILImage()(torch.zeros(3, 2, 2, dtype=torch.int64))


def test_a_fill_for_integers_loses_its_fraction():
    image, mask = t.Pad(1, fill=0.75)(torch.ones(1, 1, 1), tv_tensors.Mask([[5]]))
    assert (image[0, 0, 0], mask[0, 0]) == (0.75, 0)


def test_a_schedule_may_set_the_size():
    resize = t.Resize(3)
    resize.size = 12
    assert resize(IMAGES[0]).shape == (12, 14, 3)
