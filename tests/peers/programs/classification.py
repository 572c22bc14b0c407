"""Image classification, from class folders, WebDataset shards or TFRecord files.

Each function takes the package `dali`, which is either NVIDIA's or `ogive.compat.dali`.
"""

import io
from importlib import import_module

import numpy as np
from PIL import Image
from shard_files import write_tar, write_tfrecord

CLASSES, IN_A_CLASS, SIDE = 3, 10, 32
MEAN, STD = [124.0, 116.0, 104.0], [58.0, 57.0, 58.0]


def generate(folder):
    """Write one set of JPEGs in all three formats, with a shard for each class.

    Red grows to the right and green downwards, so an output shows where it was cropped and whether
    it was mirrored. Blue is eight times the image's number.
    """
    rng = np.random.default_rng(0)
    for label in range(CLASSES):
        (folder / str(label)).mkdir()
        members, examples = [], []
        for number in range(label * IN_A_CLASS, (label + 1) * IN_A_CLASS):
            down, across = (np.linspace(0, 255, n) for n in rng.integers(60, 100, 2))
            pixels = np.stack(np.broadcast_arrays(across, down[:, None], number * 8), axis=2)
            Image.fromarray(pixels.astype(np.uint8)).save(out := io.BytesIO(), "JPEG", quality=98)
            (folder / f"{label}/{number:02}.jpg").write_bytes(jpeg := out.getvalue())
            members += [(f"{number}.jpg", jpeg), (f"{number}.cls", np.int32(label).tobytes())]
            examples.append({"image/encoded": [jpeg], "image/class/label": [label + 1]})
        write_tar(folder / f"{label}.tar", members)
        write_tfrecord(folder / f"{label}.tfrecord", examples)


def read(dali, folder, kind, **order):
    fn, types, tf = dali.fn, dali.types, import_module(f"{dali.__name__}.tfrecord")

    def paths(extension):
        return [f"{folder}/{label}.{extension}" for label in range(CLASSES)]

    if kind == "file":
        return fn.readers.file(file_root=str(folder), **order)
    if kind == "webdataset":
        return fn.readers.webdataset(
            paths=paths("tar"),
            ext=["jpg;jpeg", "cls"],
            dtypes=[types.UINT8, types.INT32],
            missing_component_behavior="error",
            **order,
        )
    features = {
        "image/encoded": tf.FixedLenFeature((), tf.string, ""),
        "image/class/label": tf.FixedLenFeature([1], tf.int64, -1),
    }
    example = fn.readers.tfrecord(
        path=paths("tfrecord"), index_path=paths("tfrecord.idx"), features=features, **order
    )
    return example["image/encoded"], fn.cast(example["image/class/label"] - 1, dtype=types.INT32)


def loader(dali, folder, kind, training, rank=0, ranks=1):
    """Return the iterator of one rank, whose batches have "images" and "labels"."""
    fn, types = dali.fn, dali.types
    pytorch = import_module(f"{dali.__name__}.plugin.pytorch")

    @dali.pipeline_def(batch_size=4, num_threads=2, device_id=None, seed=5 + rank)
    def pipeline():
        order = {"shard_id": rank, "num_shards": ranks, "random_shuffle": training}
        jpegs, labels = read(dali, folder, kind, name="Reader", pad_last_batch=True, **order)
        if training:
            images = fn.decoders.image_random_crop(
                jpegs, output_type=types.RGB, random_area=[0.1, 1], random_aspect_ratio=[0.8, 1.25]
            )
            images = fn.resize(images, size=[SIDE, SIDE], interp_type=types.INTERP_TRIANGULAR)
        else:
            images = fn.resize(fn.decoders.image(jpegs), resize_shorter=SIDE + 8)
        mirror = fn.random.coin_flip(probability=0.5) if training else False
        images = fn.crop_mirror_normalize(
            images, crop=(SIDE, SIDE), mean=MEAN, std=STD, mirror=mirror, dtype=types.FLOAT
        )
        return images, labels

    return pytorch.DALIGenericIterator(
        pipeline(),
        ["images", "labels"],
        reader_name="Reader",
        last_batch_policy=pytorch.LastBatchPolicy.PARTIAL,
        auto_reset=True,
    )
