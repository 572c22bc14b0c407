"""`readers.coco` gives the same bits as DALI's, for random datasets and arguments."""

from collections import Counter

import numpy as np
import pytest
from coco_datasets import CATEGORIES, random_document, write
from nvidia import dali

from ogive.compat import dali as ours

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SWITCHES = "ratio", "ltrb", "skip_empty", "include_iscrowd", "avoid_class_remapping", "image_ids"


def _read(library, **arguments):
    pipeline = library.Pipeline(5, 2, None)
    with pipeline:
        pipeline.set_outputs(*library.fn.readers.coco(**arguments))
    pipeline.build()
    return [
        (batch.layout(), (x := batch.at(i)).dtype, x.shape, x.tobytes())
        for _ in range(4)
        for batch in pipeline.run()
        for i in range(5)
    ]


def _drawn_soundly(annotations):
    """Leave out what DALI draws wrongly.

    It loses a run-length encoding whose label another object in the image has, and it can crash on
    objects with no segmentation.
    """
    counts = Counter((x["image_id"], x["category_id"]) for x in annotations)
    return [
        x
        for x in annotations
        if x["segmentation"]
        and (isinstance(x["segmentation"], list) or counts[x["image_id"], x["category_id"]] == 1)
    ]


@pytest.mark.parametrize("masks", ["image_ids", "polygon_masks", "pixelwise_masks", "masks"])
@pytest.mark.parametrize("seed", range(12))
def test_random_calls(tmp_path, seed, masks):
    rng = np.random.default_rng(seed)
    document = random_document(seed, categories=CATEGORIES + [700] * (seed % 2))
    arguments = {name: bool(rng.integers(2)) for name in SWITCHES} | {masks: True}
    arguments |= {"size_threshold": rng.choice([0, 0.1, 2.5]).item(), "num_shards": 1 + seed % 2}
    if seed % 3 == 0:
        arguments["images"] = rng.choice([x["file_name"] for x in document["images"]], 9).tolist()
    if masks == "pixelwise_masks":
        document["annotations"] = _drawn_soundly(document["annotations"])
    arguments |= write(tmp_path, document)
    assert _read(ours, **arguments) == _read(dali, **arguments)


def test_preprocessed_annotations_read_alike_under_their_old_names(tmp_path):
    given, results = write(tmp_path, random_document(0)), []
    for library in (ours, dali):
        (folder := tmp_path / library.__name__).mkdir()
        both = {"polygon_masks": True, "save_img_ids": True}
        saving = {"dump_meta_files": True, "dump_meta_files_path": str(folder)}
        _read(library, ratio=True, ltrb=True, skip_empty=True, **given, **both, **saving)
        results.append(_read(library, file_root=str(tmp_path), meta_files_path=str(folder), **both))
    assert results[0] == results[1]
    with pytest.raises(RuntimeError, match="DALI's private format"):
        _read(ours, file_root=str(tmp_path), preprocessed_annotations=str(folder))
