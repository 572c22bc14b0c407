"""`auto_aug` on a GPU gives what it gives on the CPU."""

from itertools import cycle

import numpy as np
import pytest
from augmenting import assert_close, picture

import ogive as og
from ogive import fn
from ogive.fn.auto_aug.core import augmentation
from ogive.fn.auto_aug.rand_augment import apply_rand_augment, get_rand_augment_suite


@augmentation(mag_range=(0, 9), mag_to_param=np.uint8)
def darken(data, amount):
    return data - amount


@pytest.mark.parametrize("shape", [(6, 7, 3), (2, 6, 7, 3)])
def test_every_family_and_a_users_augmentation(shape):
    samples = [picture(*shape, seed=i) for i in range(24)]

    @og.pipeline_def(batch_size=len(samples), seed=0, prefetch=0)
    def graph():
        images = fn.external_source(cycle([samples]), layout="FHWC"[-len(shape) :])
        suite = [*get_rand_augment_suite(max_translate_abs=4), darken]
        return apply_rand_augment(suite, images, 1, 20)

    (found,), (expected,) = graph(device="cuda").run(), graph().run()
    assert found.device == "cuda:0"
    assert_close("all", found.numpy(), expected.numpy())
