"""`readers.coco`, against a plain reading of the same annotations."""

import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from coco_datasets import CATEGORIES, random_document, write
from pycocotools import mask

import ogive as og
from ogive import fn

pytestmark = pytest.mark.filterwarnings("ignore:__array__ impl:DeprecationWarning")
SWITCHES = "ratio", "ltrb", "skip_empty", "include_iscrowd", "avoid_class_remapping"


def reading(on_error="raise", **arguments):
    define = og.pipeline_def(batch_size=5, seed=0, on_error=on_error)
    return define(lambda: fn.readers.coco(**arguments))()


def samples(pipeline):
    return [
        [(x.dtype.name, x.shape, x.tobytes()) for x in sample]
        for outputs in pipeline
        for sample in zip(*outputs, strict=True)
    ]


def _pixels(segmentation, height, width, scale):
    if not segmentation:
        return np.zeros((height, width), np.uint8)
    if isinstance(segmentation, list):
        outlines = [np.float32(x).reshape(-1, 2) / scale * scale for x in segmentation]
        outlines = [x.ravel().tolist() for x in outlines]
        return mask.decode(mask.frPyObjects(outlines, height, width)).max(axis=2)
    packed = isinstance(segmentation["counts"], str)
    return mask.decode(segmentation if packed else mask.frPyObjects(segmentation, height, width))


def expected(document, masks=None, threshold=0.1, **on):
    """Yield the outputs for each image, computed one annotation at a time."""
    categories = [x["id"] for x in document["categories"]]
    for image in sorted(document["images"], key=lambda image: image["id"]):
        height, width = image["height"], image["width"]
        scale = np.float32([width, height] if on.get("ratio") else [1, 1])
        boxes, labels, polygons, vertices = [], [], [], []
        pixels = np.zeros((height, width), np.int32)
        for x in document["annotations"]:
            corner, size = np.float32(x["bbox"]).reshape(2, 2)
            if x["image_id"] != image["id"] or size.min() < np.float32(threshold):
                continue
            if x["iscrowd"] and not on.get("include_iscrowd", True):
                continue
            boxes += [corner / scale, (size + corner if on.get("ltrb") else size) / scale]
            label = x["category_id"]
            labels.append(label if on.get("avoid_class_remapping") else categories.index(label) + 1)
            covered = _pixels(x["segmentation"], height, width, scale).astype(np.int32)
            pixels = np.maximum(pixels, covered * labels[-1])
            for outline in x["segmentation"] if isinstance(x["segmentation"], list) else ():
                start = len(vertices)
                vertices += list(np.float32(outline).reshape(-1, 2) / scale)
                polygons.append([len(labels) - 1, start, len(vertices)])
        polygons, vertices = np.int32(polygons).reshape(-1, 3), np.float32(vertices).reshape(-1, 2)
        outputs = [
            np.frombuffer(image["file_name"].encode(), np.uint8),
            np.float32(boxes).reshape(-1, 4),
            np.int32(labels),
            *{
                "polygon_masks": [polygons, vertices],
                "masks": [polygons * np.int32([1, 2, 2]), vertices],
                "pixelwise_masks": [pixels[..., None]],
            }.get(masks, []),
            np.int32([image["id"]]),
        ]
        if labels or not on.get("skip_empty"):
            yield [(x.dtype.name, x.shape, x.tobytes()) for x in outputs]


@pytest.mark.parametrize("masks", ["image_ids", "polygon_masks", "pixelwise_masks", "masks"])
@pytest.mark.parametrize("seed", range(6))
def test_random_calls(tmp_path, seed, masks):
    rng = np.random.default_rng(seed)
    document = random_document(seed, categories=CATEGORIES + [700] * (seed % 2))
    on = {name: bool(rng.integers(2)) for name in SWITCHES}
    threshold, outputs = rng.choice([0, 0.1, 2.5]), {"image_ids": True, masks: True}
    saved = tmp_path / "new" / "folder"
    pipeline = reading(
        **write(tmp_path, document),
        **on,
        **outputs,
        size_threshold=threshold,
        save_preprocessed_annotations=True,
        save_preprocessed_annotations_dir=saved,
    )
    wanted = list(expected(document, masks, threshold, **on))
    assert samples(pipeline) == wanted
    assert samples(reading(file_root=tmp_path, preprocessed_annotations=saved, **outputs)) == wanted


def test_chosen_images_may_repeat_and_unknown_ones_are_noted(tmp_path, caplog):
    document = random_document(0)
    by_name = {sample[0][2].decode(): sample for sample in expected(document)}
    names = [list(by_name)[i] for i in (7, 2, 7)]
    pipeline = reading(**write(tmp_path, document), images=[*names, "é.jpg"], image_ids=True)
    assert samples(pipeline) == [by_name[name] for name in names]
    assert "lacks: é.jpg" in caplog.text


def test_urls_archives_and_shuffled_shards(tmp_path, s3):
    (folder := tmp_path / "coco").mkdir()
    write(folder, document := random_document(1))
    for root in (s3.upload(folder), shutil.make_archive(str(folder), "zip", folder)):
        given = {"file_root": root, "annotations_file": f"{root}/instances.json", "image_ids": True}
        shards = [reading(**given, random_shuffle=True, num_shards=2, shard_id=i) for i in (0, 1)]
        assert sorted(samples(shards[0]) + samples(shards[1])) == sorted(expected(document))


def _two_images(first=None, **changes):
    """Return a dataset whose image b.jpg has a second annotation with `changes`."""
    size = {"width": 10, "height": 6}
    sound = {"image_id": 2, "category_id": 7, "bbox": [1, 1, 2, 2]}
    images = [{"id": 1, "file_name": "a.jpg"} | size, {"id": 2, "file_name": "b.jpg"} | size]
    images[1] |= first or {}
    return {"images": images, "categories": [{"id": 7}], "annotations": [sound, sound | changes]}


def test_preprocessed_annotations_of_format_1_still_load(tmp_path):
    document = _two_images(segmentation=[[1, 1, 3, 1, 3, 3]])
    document["annotations"][0]["segmentation"] = [[0, 0, 4, 0, 4, 4]]
    given = write(tmp_path, document) | {"polygon_masks": True}
    stored = {
        "annotations_file": None,
        "preprocessed_annotations": Path(__file__).parents[1] / "data",
    }
    assert samples(reading(**given | stored)) == samples(reading(**given))


def test_a_box_that_overshoots_by_rounding_is_not_clipped(tmp_path):
    box = [-0.01, 0.5, 10.02, 6.5]
    _, boxes, _ = reading(**write(tmp_path, _two_images(bbox=box))).run()
    assert np.array_equal(boxes[1][1], np.float32(box))


def test_unlisted_categories_are_noted_and_annotations_of_no_image_are_ignored(tmp_path, caplog):
    assert reading(**write(tmp_path, _two_images(category_id=9))).run()[2][1].tolist() == [1, 0]
    assert "does not list the categories 9" in caplog.text
    assert reading(**write(tmp_path, _two_images(image_id=9))).run()[2][1].tolist() == [1]


def _rle(counts, size=(6, 10)):
    return {"segmentation": {"size": size, "counts": counts}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bbox": [8, 1, 3.5, 2]}, r"annotations\[1\] of .*json has the bbox \[8, 1, 3.5, 2\], wh"),
        ({"bbox": [1, -2, 3, 4]}, "outside its image of 10 x 6"),
        ({"bbox": [1, 1, float("nan"), 2]}, "outside its image"),
        ({"bbox": [1, 1, 1e300, 2]}, "needs a bbox of four numbers"),
        ({"bbox": [1, 1, 2]}, r"annotations\[1\] of .*json needs a bbox"),
        ({"bbox": None}, "needs a bbox"),
        ({"category_id": "cat"}, "category_id that is an int32"),
        ({"segmentation": [[1, 2, 3]]}, "neither polygons"),
        ({"segmentation": [1, 2, 3, 4, 5, 6]}, "neither polygons"),
        ({"segmentation": [[1, 2, 3, 4, 5, "6"]]}, "neither polygons"),
        ({"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "far outside"),
        ({"segmentation": [[1, 2, 3, 4, 5, float("nan")]]}, "far outside"),
        (_rle([5, 5]), "nor a run-length encoding"),
        (_rle("5o"), "nor a run-length encoding"),
        (_rle("55"), "does not fit its size of 10 x 6"),
        (_rle("5O"), "does not fit"),
        (_rle("5oo5"), "does not fit"),
        (_rle([5, 55], (10, 6)), "does not fit"),
        ({"first": {"width": None}}, "size of 0 x 6"),
        ({"first": {"width": 10**9}}, "which no mask can have"),
    ],
)
def test_a_broken_record_is_named_and_can_be_skipped(tmp_path, changes, message):
    given = write(tmp_path, _two_images(**changes)) | {"pixelwise_masks": True}
    with pytest.raises(og.OgiveError, match=rf"readers.coco: cannot read .*b\.jpg: .*{message}"):
        reading(**given).run()
    pipeline = reading("skip", **given)
    assert [sample[0][2] for sample in samples(pipeline)] == [b"a.jpg"]
    assert list(pipeline.skipped) == [str(tmp_path / "b.jpg")]


@pytest.mark.parametrize("segmentation", [[[1, 2]] * 40, [[[1, 2], [3, 4]]], [["]]"]], [1], "[["])
def test_segmentations_do_not_matter_unless_masks_are_read(tmp_path, monkeypatch, segmentation):
    monkeypatch.setattr("ogive.sources.coco._CHUNK", 256)
    document = _two_images(segmentation=segmentation)
    document["annotations"] *= 9
    assert reading(**write(tmp_path, document)).run()[1][1].tolist() == [[1, 1, 2, 2]] * 18


def test_only_ratio_needs_the_sizes_of_the_images(tmp_path):
    given = write(tmp_path, _two_images({"width": None}, bbox=[50, 1, 2, 2]))
    assert reading(**given).run()[1][1][1].tolist() == [50, 1, 2, 2]
    with pytest.raises(og.OgiveError, match="states no width and height"):
        reading(**given, ratio=True).run()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("[]", "not a JSON object"),
        ('{"images": [', "not valid JSON"),
        ("{}", 'no "images"'),
        ('{"images": []}', "No images are left"),
        ('{"images": {"id": 1}}', "not a list"),
        ('{"images": [{"id": "a", "file_name": "a"}]}', r"images\[0\] needs an integer id"),
        ('{"images": [], "annotations": [{"image_id": "a"}]}', r"annotations\[0\] needs"),
        ('{"images": [{"id": 4000000000, "file_name": "a"}]}', "do not fit in int32"),
    ],
)
def test_a_broken_annotation_file_is_refused(tmp_path, text, message):
    (path := tmp_path / "broken.json").write_text(text)
    with pytest.raises(og.OgiveError, match=message) as raised:
        reading(file_root=tmp_path, annotations_file=path, image_ids=True).run()
    assert "broken.json" in str(raised.value)


def test_wrong_arguments_are_refused(tmp_path):
    given = write(tmp_path, _two_images()) | {"save_preprocessed_annotations_dir": tmp_path}
    reading(**given, save_preprocessed_annotations=True).run()
    saved = {"annotations_file": None, "preprocessed_annotations": tmp_path}
    for changes, message in [
        ({"file_root": None}, "give file_root"),
        ({"preprocessed_annotations": tmp_path}, "annotations_file or preprocessed_annotations"),
        ({"polygon_masks": True, "pixelwise_masks": True}, "polygon_masks"),
        ({"save_preprocessed_annotations": 1, "save_preprocessed_annotations_dir": ""}, "a local"),
        (saved | {"ltrb": True}, "keep the ltrb"),
        (saved | {"polygon_masks": True}, "saved without masks"),
    ]:
        with pytest.raises(og.OgiveError, match=message):
            reading(**given | changes).run()


def test_the_index_takes_a_few_bytes_for_each_box(tmp_path):
    given = write(tmp_path, document := _two_images())
    reading(**given).run()
    document["annotations"] *= 5000
    Path(given["annotations_file"]).write_text(json.dumps(document))
    tracemalloc.start()
    pipeline = reading(**given)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 30 * 10_000
    assert peak < 400 * 10_000
    assert pipeline.run()[1].shapes == [(0, 4), (10_000, 4)]


@pytest.mark.parametrize(("spell", "encoding"), [(float, "utf-8-sig"), (str, "utf-16")])
@pytest.mark.parametrize("polygon_masks", [False, True])
def test_numbers_and_encodings_of_other_tools(tmp_path, spell, encoding, polygon_masks):
    given = write(tmp_path, document := random_document(0))
    given |= {"ratio": True, "include_iscrowd": False, "polygon_masks": polygon_masks}
    expected = samples(reading(**given, image_ids=True))
    for entry in document["images"] + document["annotations"] + document["categories"]:
        for key in entry.keys() & {"id", "image_id", "category_id", "iscrowd", "width", "height"}:
            entry[key] = spell(entry[key])
        entry.setdefault("file_name", "extra.jpg")
    Path(given["annotations_file"]).write_text(json.dumps(document), encoding)
    assert samples(reading(**given, image_ids=True)) == expected


def test_ids_that_do_not_name_one_image(tmp_path, caplog):
    document = _two_images()
    owner = document["annotations"][0]["image_id"]
    document["images"].append({"id": owner, "file_name": "c.jpg"})
    document["annotations"].append(document["annotations"][0] | {"image_id": 99})
    with pytest.raises(og.OgiveError, match=rf"b\.jpg: .*its id {owner} to another image"):
        reading(**(given := write(tmp_path, document))).run()
    assert "left out 1 annotation whose image" in caplog.text
    assert [sample[0][2] for sample in samples(reading("skip", **given))] == [b"a.jpg"]
