"""A mean on the scale 0..1 gets one note if the input is 8-bit pixels, and otherwise none."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import ogive as og
from ogive import fn

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 7, 3), np.uint8)
MASK = PIXELS[..., :1] // 128


def decoded(values, **arguments):
    Image.fromarray(values.squeeze()).save(stream := BytesIO(), "PNG")
    return fn.decoders.image(fed(np.frombuffer(stream.getvalue(), np.uint8)), **arguments)


def fed(values):
    return fn.external_source(lambda: [values, values])


@pytest.fixture(params=["crop_mirror_normalize", "normalize"])
def notes(request, caplog):
    """Return a function that normalises three batches, and gives the notes."""

    def run(images, mean, std=None):
        deviation = {"stddev" if request.param == "normalize" else "std": std}
        normalize = getattr(fn, request.param)
        define = og.pipeline_def(lambda: normalize(images(), mean=mean, **deviation), batch_size=2)
        caplog.clear()
        pipeline = define()
        for _ in range(3):
            pipeline.run()
        assert all(message.startswith(request.param) for message in caplog.messages)
        return caplog.messages

    return run


def test_each_pipeline_gives_one_note_with_the_remedy(notes):
    for images in (
        lambda: fed(PIXELS),
        lambda: decoded(PIXELS),
        lambda: fn.resize(decoded(PIXELS), size=[4, 4], dtype="float32"),
    ):
        (note,) = notes(images, MEAN, STD)
        assert "mean=[123.675, 116.28, 103.53], std" in note
        assert note.endswith("=[58.395, 57.12, 57.375]")


def test_a_grey_picture(notes):
    (note,) = notes(lambda: fn.flip(decoded(PIXELS, output_type="gray")), 0.5)
    assert note.endswith("mean=127.5")


@pytest.mark.parametrize(
    ("mean", "std"), [(0, 1), ([0, 0, 0], 255), (None, 0.5), (1, 1), (0.5, 256), ([0.5, 9, 9], 1)]
)
def test_other_means_get_no_note(notes, mean, std):
    assert notes(lambda: decoded(PIXELS), mean, std) == []


def test_other_inputs_get_no_note(notes):
    for images in (
        lambda: decoded(PIXELS, dtype="float32"),
        lambda: decoded(PIXELS) / 255,
        lambda: fn.crop_mirror_normalize(decoded(PIXELS), std=255, output_layout="HWC"),
        lambda: fed(PIXELS.astype(np.float32)),
        lambda: fn.flip(decoded(MASK, output_type="index")),
        lambda: fed(MASK),
        lambda: fed(MASK[..., 0]),
    ):
        assert notes(images, 0.5, 0.5) == []


def test_eager_calls_give_the_note_once_and_compute_what_was_asked(caplog):
    for _ in range(2):
        result = fn.crop_mirror_normalize(PIXELS, mean=0.4321, std=0.25, output_layout="HWC")
    np.testing.assert_allclose(result, (PIXELS - 0.4321) * 4, rtol=1e-6)
    assert len(caplog.messages) == 1
