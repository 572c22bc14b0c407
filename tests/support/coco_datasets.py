"""Small random datasets in COCO's format, whose "images" are files that hold their own names."""

import json

import numpy as np
from pycocotools import mask

CATEGORIES = [17, 3, 90, 44, 1]


def _segmentation(rng, width, height):
    kind = rng.integers(6)
    if kind < 4:
        corners = rng.integers(3, 8, kind)
        return [rng.uniform(0, [width, height], (n, 2)).round(2).ravel().tolist() for n in corners]
    cuts = np.sort(rng.choice(width * height, 6, replace=False))
    rle = {"size": [height, width], "counts": np.diff([0, *cuts, width * height]).tolist()}
    if kind == 5:
        rle["counts"] = mask.frPyObjects(rle, height, width)["counts"].decode()
    return rle


def random_document(seed, count=12, categories=CATEGORIES):
    """Return annotations in no order. Some images are empty, and some boxes tiny or overshoot."""
    rng, images, annotations = np.random.default_rng(seed), [], []
    for number in rng.choice(1000, count, replace=False).tolist():
        width, height = rng.integers(8, 40, 2).tolist()
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
        )
        for _ in range(rng.choice([0, 1, 3, 9])):
            corner = rng.uniform(0, [width, height])
            size = ([width, height] - corner) * rng.choice([0.01, 0.5, 0.8, 1.002], 2)
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": number,
                    "category_id": int(rng.choice(categories)),
                    "bbox": np.round([*corner, *size], 2).tolist(),
                    "iscrowd": int(rng.random() < 0.2),
                    "segmentation": _segmentation(rng, width, height),
                }
            )
    return {
        "annotations": [annotations[i] for i in rng.permutation(len(annotations))],
        "images": images,
        "categories": [{"id": number, "name": str(number)} for number in categories],
    }


def write(folder, document):
    """Write a dataset, and return the arguments with which `readers.coco` reads it."""
    for image in document["images"]:
        (folder / image["file_name"]).write_text(image["file_name"])
    (folder / "instances.json").write_text(json.dumps(document))
    return {"file_root": str(folder), "annotations_file": str(folder / "instances.json")}
