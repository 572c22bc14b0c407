"""torchvision's resizing on a GPU gives what it gives on the CPU."""

import numpy as np
import pytest
from torchvision_geometry import GEOMETRY, picture

import ogive as og
from ogive import fn
from ogive.compat.torchvision import transforms, tv_tensors


@pytest.mark.parametrize("name", ["validation", "central_window", "nearest_then_pad"])
def test_an_image_its_mask_and_its_boxes(name):
    samples = [picture(18, 21), picture(30, 17)]

    @og.pipeline_def(batch_size=2, prefetch=0)
    def graph():
        images = fn.external_source(lambda: samples, layout="HWC")
        boxes = fn.external_source(lambda: np.float32([[[2, 3, 11, 9]]] * 2))
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=images.shape()[:2])
        return GEOMETRY[name](transforms)(images, tv_tensors.Mask(images[:, :, 0]), boxes)

    outputs = zip(graph(device="cuda").run(), graph().run(), (1, 0, 0), strict=True)
    for found, expected, tolerance in outputs:
        assert found.device == "cuda:0"
        for a, b in zip(found._downloaded(), expected, strict=True):
            np.testing.assert_allclose(a * 1.0, b * 1.0, atol=tolerance)
