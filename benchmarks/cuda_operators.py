"""Operators on a GPU, beside eager torch. Each call only queues its work.

ogive's times include reading the arguments and planning. torch is given its per-sample arguments on
the GPU, and its matrices and windows ready made.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import ogive as og
from benchmarks.timing import Case
from ogive import fn

BATCH = 256
MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]


def _cuda(values: Any, dtype: Any = torch.float32) -> torch.Tensor:
    return torch.tensor(np.asarray(values), dtype=dtype, device="cuda")


def _pixels(*shape: int) -> torch.Tensor:
    return torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda")


def _case(work: str, ours: Callable[[], Any], theirs: Callable[[], Any], atol: float) -> Case:
    def check(batch: og.Batch) -> None:
        torch.testing.assert_close(batch.torch().float(), theirs().float(), rtol=0, atol=atol)

    return Case(work, ours, {"torch": theirs}, check, partial(ours().torch().fill_, 1))


def _normalizer() -> Callable[[torch.Tensor], torch.Tensor]:
    """Return what makes dense float32 of NCHW pixels, in one kernel."""
    scale = 1 / _cuda(STD).view(3, 1, 1)
    shift = -scale * _cuda(MEAN).view(3, 1, 1)
    return lambda x: torch.addcmul(shift, x, scale, out=torch.empty(x.shape, device="cuda"))


def _cropping(count: int) -> Case:
    rng, images, normalized = np.random.default_rng(0), _pixels(count, 256, 256, 3), _normalizer()
    top, left = rng.integers(0, 33, (2, count))
    mirror = rng.integers(0, 2, count)
    ours = partial(
        fn.crop_mirror_normalize,
        og.Batch(images, "HWC"),
        crop=[224, 224],
        crop_pos_x=og.Batch(np.float32(left / 32)),
        crop_pos_y=og.Batch(np.float32(top / 32)),
        mirror=og.Batch(mirror),
        mean=MEAN,
        std=STD,
    )
    tops, lefts, flips = (_cuda(x, torch.int64).view(-1, 1, 1) for x in (top, left, mirror))
    samples, steps = (torch.arange(n, device="cuda") for n in (count, 224))
    samples, flips, backward = samples.view(-1, 1, 1), flips.bool(), steps.flip(0)

    def theirs() -> torch.Tensor:
        rows, columns = tops + steps[:, None], lefts + torch.where(flips, backward, steps)
        return normalized(images[samples, rows, columns].permute(0, 3, 1, 2))

    work = f"crop, mirror, normalize: {count} images, 256x256 uint8 to 224x224 float32 CHW"
    return _case(work, ours, theirs, 1e-5)


def _resizing() -> Case:
    sides = np.random.default_rng(1).integers(300, 501, (BATCH, 2)).tolist()
    images, normalized = [_pixels(*each, 3) for each in sides], _normalizer()
    crop = partial(fn.random_resized_crop, seed=1)
    # The same seed takes the same windows from images of their own coordinates.
    places = og.Batch([np.indices(each, "f4").transpose(1, 2, 0) for each in sides], "HWC")
    found = crop(places, size=2, antialias=False).numpy()
    sizes = np.rint(2 * (found[:, 1, 1] - found[:, 0, 0])).astype(int)
    corners = np.rint(found[:, 0, 0] + 0.5 - sizes / 4).astype(int)
    windows = [
        image.permute(2, 0, 1)[None, :, y : y + height, x : x + width]
        for image, (y, x), (height, width) in zip(images, corners, sizes, strict=True)
    ]
    resize = partial(torch.nn.functional.interpolate, size=224, mode="bilinear", antialias=True)
    batch = og.Batch(images, "HWC")

    def ours() -> og.Batch:
        return fn.crop_mirror_normalize(crop(batch, size=224), mean=MEAN, std=STD)

    def theirs() -> torch.Tensor:
        return normalized(torch.cat([resize(x.float()) for x in windows]))

    def check(result: og.Batch) -> None:
        # At a window's edge, torch's filter leaves out the pixels beyond it.
        inner = (result.torch() - theirs())[..., 3:-3, 3:-3]
        assert inner.abs().max() < 0.6 / min(STD)

    work = f"random resized crop, normalize: {BATCH} ragged images to 224x224 float32 CHW"
    return Case(work, ours, {"torch": theirs}, check, partial(ours().torch().fill_, 1))


def _twisting() -> Case:
    rng, images = np.random.default_rng(2), _pixels(BATCH, 256, 256, 3)
    hue, saturation = (og.Batch(rng.uniform(*ends, BATCH)) for ends in ((-30, 30), (0.5, 1.5)))
    twist = partial(fn.color_twist, hue=hue, saturation=saturation)
    basis = og.Batch(np.tile(np.eye(3, dtype="f4"), (BATCH, 1, 1, 1)), "HWC")
    red, green, blue = _cuda(twist(basis).numpy()).unsqueeze(1).unbind(3)

    def theirs() -> torch.Tensor:  # A batched product with 3x3 matrices is slower.
        mixed = images[..., :1] * red
        mixed.addcmul_(images[..., 1:2], green).addcmul_(images[..., 2:], blue)
        return mixed.round_().clamp_(0, 255).to(torch.uint8)

    ours = partial(twist, og.Batch(images, "HWC"))
    return _case(f"colour twist: {BATCH} images, 256x256 uint8", ours, theirs, 1)


def _log_mel() -> Case:
    clips = torch.randn(64, 160_000, device="cuda")
    window = np.sin(np.pi * (np.arange(400) + 0.5) / 400) ** 2
    mel = partial(fn.mel_filter_bank, nfilter=80, sample_rate=16000)
    weights, hann = _cuda(mel(np.eye(257, dtype="f4"))), _cuda(window)

    @og.pipeline_def(batch_size=len(clips), device="cuda", prefetch=0)
    def features() -> Any:
        x = fn.external_source(lambda: clips, layout="t")
        x = fn.spectrogram(x, nfft=512, window_length=400, window_step=160)
        return fn.to_decibels(mel(x), reference=1, cutoff_db=-80)

    def theirs() -> torch.Tensor:
        spectra = torch.stft(clips, 512, 160, 400, hann, return_complex=True)
        return (weights @ spectra.abs().square_()).clamp_(min=1e-8).log10_().mul_(10)

    pipeline = features()
    return _case("log-mel: 64 clips of 10 s at 16 kHz", lambda: pipeline.run()[0], theirs, 0.05)


def cases() -> Iterator[Case]:
    for make in (partial(_cropping, BATCH), _resizing, _twisting, _log_mel):
        yield make()
