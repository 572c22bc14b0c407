"""A pretrained ResNet-50 gives the same answers after ogive's and torchvision's transforms."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import ogive as og
from ogive import fn
from ogive.compat.torchvision import transforms

v2 = pytest.importorskip("torchvision.transforms.v2")
timm = pytest.importorskip("timm")
data = pytest.importorskip("skimage.data")


def photographs():
    """Yield 48 JPEG files: four photographs, each cropped and scaled in twelve ways."""
    rng = np.random.default_rng(0)
    for load in data.astronaut, data.chelsea, data.coffee, data.rocket:
        whole = Image.fromarray(load())
        for _ in range(12):
            sides = (rng.uniform(0.5, 1, 2) * whole.size).astype(int)
            corner = rng.integers(0, whole.size - sides + 1)
            part = whole.crop((*corner, *corner + sides))
            part = part.resize((sides * rng.uniform(0.7, 2)).astype(int).tolist())
            part.save(file := io.BytesIO(), "JPEG", quality=90)
            yield file.getvalue()


def validation(t):
    normalize = t.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return t.Compose([t.Resize(256), t.CenterCrop(224), t.ToTensor(), normalize])


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_the_validation_transform_gives_the_same_answers():
    files = list(photographs())

    @og.pipeline_def(batch_size=len(files))
    def pipeline():
        encoded = fn.external_source(lambda: [np.frombuffer(x, np.uint8) for x in files])
        return validation(transforms)(fn.decoders.image(encoded))

    ours = next(iter(pipeline()))[0].torch()
    theirs = torch.stack([validation(v2)(Image.open(io.BytesIO(x))) for x in files])
    assert (ours - theirs).abs().max() * 0.229 * 255 < 1.1

    model = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    with torch.inference_mode():
        found, expected = (
            torch.cat(list(map(model, x.split(8)))).softmax(1) for x in (ours, theirs)
        )
    assert found.argmax(1).tolist() == expected.argmax(1).tolist()
    assert (found - expected).abs().max() < 0.02
