"""Prepare batches for a single-shot detector (SSD), from COCO files to a target for each anchor.

python examples/detect_objects.py IMAGES ANNOTATIONS    # such as train2017 and its JSON file
python examples/detect_objects.py                       # on generated pictures of rectangles

It is a DALI program. With `nvidia.dali` in place of `ogive.compat.dali`, it runs under DALI.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from ogive.compat.dali import fn, pipeline_def, types

SIDE = 300
MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
COLORS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def anchor_boxes():
    """Return SSD300's 8,732 anchors as rows of left, top, right and bottom, from 0 to 1."""
    grids, sizes, anchors = (38, 19, 10, 5, 3, 1), np.linspace(0.07, 1.05, 7), []
    for cells, size, larger in zip(grids, sizes, sizes[1:], strict=False):
        ratios = [1, 2, 1 / 2] + [3, 1 / 3] * (cells in (19, 10, 5))
        shapes = [size * np.sqrt([ratio, 1 / ratio]) for ratio in ratios]
        centers = (np.indices((cells, cells)).reshape(2, -1).T[:, ::-1] + 0.5) / cells
        for shape in [*shapes, np.sqrt([size * larger] * 2)]:
            anchors.append(np.hstack([centers - shape / 2, centers + shape / 2]))
    return np.concatenate(anchors).clip(0, 1)


@pipeline_def(batch_size=16, num_threads=2, device_id=None, seed=0)
def detection(folder, annotations, training):
    files, boxes, labels = fn.readers.coco(
        file_root=folder,
        annotations_file=annotations,
        ratio=True,
        ltrb=True,
        skip_empty=training,
        shuffle_after_epoch=training,
        name="coco",
    )
    if training:
        corner, extent, boxes, labels = fn.random_bbox_crop(
            boxes,
            labels,
            bbox_layout="xyXY",
            scaling=[0.3, 1.0],
            aspect_ratio=[0.5, 2.0],
            thresholds=[0.0, 0.1, 0.3, 0.5, 0.7, 0.9],
            num_attempts=50,
        )
        images, mirror = fn.decoders.image_slice(files, corner, extent), fn.random.coin_flip()
    else:
        images, mirror = fn.decoders.image(files), 0
    images = fn.resize(images, size=[SIDE, SIDE], min_filter=types.INTERP_TRIANGULAR)
    if training:
        images = distorted(images)
    images = fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=mirror)
    boxes = fn.bb_flip(boxes, ltrb=True, horizontal=mirror)
    return images, *fn.box_encoder(boxes, labels, anchors=anchor_boxes().ravel().tolist())


def distorted(images):
    def within(low, high):
        return fn.random.uniform(range=[low, high])

    images = fn.hsv(images, hue=within(-18, 18), saturation=within(0.5, 1.5), dtype=types.FLOAT)
    return fn.brightness_contrast(
        images,
        brightness=within(0.875, 1.125),
        contrast=within(0.5, 1.5),
        contrast_center=128,
        dtype=types.UINT8,
    )


def epoch(pipeline):
    """Yield the images, and each anchor's box and label, for the whole batches of one epoch."""
    pipeline.build()
    for _ in range(pipeline.epoch_size("coco") // pipeline.max_batch_size):
        yield [np.array(output.as_array()) for output in pipeline.run()]


def write_rectangles(folder, count=64):
    """Draw up to three rectangles side by side on each picture, and return the annotation file."""
    rng, images, annotations = np.random.default_rng(0), [], []
    for i in range(count):
        height, width = rng.integers([120, 180], [160, 240]).tolist()
        pixels = np.full((height, width, 3), 128, np.uint8)
        for column in rng.permutation(3)[: i % 4].tolist():
            w, h = rng.integers(30, [width // 3, height]).tolist()
            x, y = column * width // 3, int(rng.integers(height - h))
            kind = int(rng.integers(len(COLORS)))
            pixels[y : y + h, x : x + w] = list(COLORS.values())[kind]
            annotations.append({"image_id": i, "category_id": kind, "bbox": [x, y, w, h]})
        Image.fromarray(pixels).save(Path(folder, f"{i}.jpg"), quality=90)
        images.append({"id": i, "file_name": f"{i}.jpg", "width": width, "height": height})
    categories = [{"id": kind, "name": name} for kind, name in enumerate(COLORS)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (path := Path(folder, "instances.json")).write_text(json.dumps(document))
    return str(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", nargs="?")
    parser.add_argument("annotations", nargs="?")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as generated:
        dataset = options.images or generated, options.annotations or write_rectangles(generated)
        for name in ("training", "validation"):
            matches = []
            for _, _, labels in epoch(detection(*dataset, training=name == "training")):
                matches += np.count_nonzero(labels, axis=1).tolist()
            print(
                f"{name}: {len(matches):,} images, in which {np.mean(matches):.1f} of "
                f"{len(anchor_boxes()):,} anchors match an object on average"
            )
