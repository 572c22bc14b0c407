"""Threads run each job of a pass exactly once, however the jobs are handed out."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import ogive as og
from ogive import fn
from ogive.graph import passes
from ogive.kernels.stages.jobs import Jobs

rng = np.random.default_rng(0)
IMAGES = [rng.integers(0, 256, (20 + i, 40 - i, 3), np.uint8) for i in range(23)]


@pytest.fixture(autouse=True)
def _small_jobs(monkeypatch):
    monkeypatch.setattr(passes, "LEAST_JOB", 4000)


def run(graph, samples, threads):
    @og.pipeline_def(batch_size=len(samples), threads=threads, prefetch=0)
    def pipeline():
        return graph(fn.external_source(lambda: samples))

    return pipeline().run()


def side_by_side(x):
    return fn.cat(fn.flip(x), x, axis=1)


def png(pixels):
    Image.fromarray(pixels).save(file := BytesIO(), "PNG")
    return np.frombuffer(file.getvalue(), np.uint8)


@pytest.mark.parametrize("turn", [1, 30_000, 1 << 30])
@pytest.mark.parametrize("threads", [1, 3, 64])
def test_kernels_claim_every_job(monkeypatch, threads, turn):
    monkeypatch.setattr(passes, "_MOST_IN_A_TURN", turn)
    images = [x + np.uint8(threads + turn % 7) for x in IMAGES]
    (found,) = run(side_by_side, images, threads)
    for x, own in zip(images, found, strict=True):
        assert np.array_equal(own, np.hstack([x[:, ::-1], x]))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_decoder_keeps_its_place_in_the_buffer(threads):
    """The second decoder is planned after kernels that have freed a place, but runs before them."""

    def graph(files):
        turned = fn.flip(fn.decoders.image(files), horizontal=0, vertical=1)
        return fn.cat(side_by_side(fn.decoders.image(files)), turned, axis=1)

    (found,) = run(graph, list(map(png, IMAGES)), threads)
    for x, own in zip(IMAGES, found, strict=True):
        assert np.array_equal(own, np.hstack([x[:, ::-1], x, x[::-1]]))


def test_an_interrupt_comes_between_turns_and_leaves_no_job_to_claim(monkeypatch):
    monkeypatch.setattr(passes, "_MOST_IN_A_TURN", 30_000)
    claim, seen = Jobs.claim, []

    def interrupted(jobs, buffer):
        claim(jobs, buffer)
        seen.append((jobs, jobs.all_claimed))
        raise KeyboardInterrupt

    monkeypatch.setattr(Jobs, "claim", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(side_by_side, IMAGES, 1)
    [(jobs, finished)] = seen
    assert not finished
    assert jobs.all_claimed
