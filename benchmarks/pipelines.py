"""Image pipelines and single operators, beside DALI on the CPU and torch's DataLoader."""

import gc
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import skimage.data
import torch
from PIL import Image

import ogive as og
from benchmarks.dali import agrees, both, dali_only, endless
from benchmarks.files import write_photos
from benchmarks.timing import THREADS, Case
from ogive.core.pool import each

BATCH = 256
MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]


def _normalized(fn: Any, images: Any, **arguments: Any) -> Any:
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, **arguments)


def _cropped(fn: Any, images: Any, x: Any, y: Any, mirror: Any, **_: Any) -> Any:
    return _normalized(fn, images, crop=[224, 224], crop_pos_x=x, crop_pos_y=y, mirror=mirror)


def _augmented(fn: Any, images: Any, gain: Any, hue: Any, corner: Any, **rest: Any) -> Any:
    images = fn.color_twist(images, hue=hue, saturation=gain)
    images = fn.brightness_contrast(images, brightness=gain, contrast=gain)
    images = fn.erase(images, anchor=corner, shape=[48, 64], axis_names="HW")
    return _cropped(fn, images, **rest)


def _images() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (BATCH, 256, 256, 3), np.uint8)


def _filling() -> Any:
    output = np.zeros((THREADS, BATCH // THREADS * 3 * 224 * 224), np.float32)
    return partial(each, lambda part: part.fill(1), output, THREADS)


def in_memory() -> Iterator[Case]:
    draw = np.random.default_rng(1).uniform
    columns = {"x": draw(0, 1, BATCH), "y": draw(0, 1, BATCH), "gain": draw(0.7, 1.3, BATCH)}
    columns |= {"hue": draw(-30, 30, BATCH), "corner": draw(0, 200, (BATCH, 2))}
    inputs = {name: (values.astype(np.float32), "") for name, values in columns.items()}
    inputs |= {"images": (_images(), "HWC"), "mirror": (draw(0, 2, BATCH).astype(np.int32), "")}
    for work, graph, tolerance in [
        ("crop, mirror, normalize: 256x256 uint8 to 224x224 float32 CHW", _cropped, 1e-5),
        ("colour twist, brightness and contrast, erase, then the same", _augmented, 0.06),
    ]:
        used = (
            inputs
            if graph is _augmented
            else {k: inputs[k] for k in ("images", "x", "y", "mirror")}
        )
        ours, theirs = both(graph, used, BATCH)
        yield Case(work, ours, {"DALI": theirs}, agrees(theirs, tolerance), _filling())


class _Folder(torch.utils.data.Dataset):
    """The usual training transform. Its windows are drawn as torchvision draws them."""

    def __init__(self, paths: list[Path], library: str) -> None:
        self.paths, self.library = paths, library
        self.mean, self.std = (torch.tensor(x).view(3, 1, 1) for x in (MEAN, STD))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        rng, width, height = np.random.default_rng(index), 501, 376
        while width > 500 or height > 375:
            area, ratio = 500 * 375 * rng.uniform(0.08, 1), (4 / 3) ** rng.uniform(-1, 1)
            width, height = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
        left, top = rng.integers(0, [501 - width, 376 - height]).tolist()
        if self.library == "Pillow":
            box = left, top, left + width, top + height
            pixels = np.array(Image.open(self.paths[index]).resize((224, 224), Image.BILINEAR, box))
        else:
            whole = cv2.imread(str(self.paths[index]), cv2.IMREAD_COLOR_RGB)
            pixels = cv2.resize(whole[top : top + height, left : left + width], (224, 224))
        pixels = cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels
        planes = torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
        return planes.float().sub_(self.mean).div_(self.std), 0


def _training(fn: Any, folder: str, **decoding: Any) -> Any:
    files, labels = fn.readers.file(file_root=folder, random_shuffle=True)
    images = fn.random_resized_crop(fn.decoders.image(files, **decoding), size=[224, 224])
    return _normalized(fn, images, mirror=fn.random.coin_flip()), labels


def _cropping_as_it_decodes(fn: Any, folder: str) -> Any:
    files, labels = fn.readers.file(file_root=folder, random_shuffle=True)
    images = fn.resize(fn.decoders.image_random_crop(files), size=[224, 224])
    return _normalized(fn, images, mirror=fn.random.coin_flip()), labels


def jpegs() -> Iterator[Case]:
    batches = 4

    def epoch(run: Any) -> Any:
        for _ in range(batches - 1):
            run()
        return run()

    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "photos")).mkdir()
        paths = write_photos(folder, batches * BATCH, quality=90)
        ours, theirs = both(partial(_training, folder=root), {}, BATCH)
        peers = {"DALI": partial(epoch, theirs)}
        peers["DALI with `image_random_crop`"] = partial(
            epoch, dali_only(partial(_cropping_as_it_decodes, folder=root), {}, BATCH)
        )
        for library in ("Pillow", "OpenCV"):
            loader = torch.utils.data.DataLoader(
                _Folder(paths, library),
                BATCH,
                num_workers=THREADS,
                persistent_workers=True,
                worker_init_fn=lambda _: cv2.setNumThreads(0),
            )
            peers[f"DataLoader with {library}"] = lambda loader=loader: sum(1 for _ in loader)

        def check(outputs: Any) -> None:
            assert outputs[0].numpy().shape == (BATCH, 3, 224, 224)
            whole = {"random_area": 1.0, "random_aspect_ratio": 500 / 375, "num_attempts": 1}
            files = og.Batch([np.fromfile(path, np.uint8) for path in paths[:8]])

            def graph(fn: Any, files: Any) -> Any:
                images = fn.random_resized_crop(fn.decoders.image(files), size=[224, 224], **whole)
                return _normalized(fn, images)

            own, other = both(graph, {"files": (list(files), "")}, len(files))
            agrees(other, 0.04)(own())

        work = f"{len(paths):,} JPEGs of 500x375: random resized crop, mirror, normalize"
        yield Case(work, partial(epoch, ours), peers, check)
    yield from _small_images("JPEG", quality=90)
    yield from _small_images("PNG")


def _with_opencv(decode: Any, items: list[Any], batch: np.ndarray, threads: int) -> np.ndarray:
    def fill(first: int) -> None:
        for i in range(first, len(items), threads):
            batch[i] = decode(items[i], cv2.IMREAD_COLOR_RGB)

    each(fill, range(threads), threads)
    return batch


def _small_images(format: str, **options: int) -> Iterator[Case]:
    """Images of CIFAR's size take so little time to decode that the Python around them shows."""
    rng, photo = np.random.default_rng(0), Image.fromarray(skimage.data.astronaut())
    define = partial(og.pipeline_def, batch_size=BATCH, threads=THREADS, prefetch=0)
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "photos")).mkdir()
        paths = [str(folder / f"{i:04}.{format.lower()}") for i in range(BATCH)]
        for path, (left, top) in zip(paths, rng.integers(0, 256, (BATCH, 2)).tolist(), strict=True):
            photo.resize((32, 32), box=(left, top, left + 256, top + 256)).save(path, **options)
        files = [np.fromfile(path, np.uint8) for path in paths]
        batch = np.empty((BATCH, 32, 32, 3), np.uint8)
        expected = np.stack([Image.open(path) for path in paths])

        def in_memory() -> Any:
            return og.fn.decoders.image(og.fn.external_source(cycle([files]), no_copy=True))

        def on_disk() -> Any:
            return og.fn.decoders.image(og.fn.readers.file(file_root=root)[0])

        for where, graph, decode, items in [
            ("in memory", in_memory, cv2.imdecode, files),
            ("in files", on_disk, cv2.imread, paths),
        ]:
            theirs = partial(_with_opencv, decode, items, batch)
            yield Case(
                f"{BATCH} {format}s of 32x32 {where}, to a batch",
                endless(define(graph)().run),
                {"OpenCV": partial(theirs, 1), "OpenCV on threads": partial(theirs, THREADS)},
                lambda outputs: np.testing.assert_array_equal(outputs[0].numpy(), expected),
                repeat=8,
            )


def _write_large_photos(folder: Path, count: int) -> list[Path]:
    """Save photographs of 4000x3000, enlarged and given a sensor's grain.

    Without the grain they would be far smaller than a camera's files, and quicker to decode.
    """
    rng = np.random.default_rng(0)
    photos = skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee()
    grain = np.tile(rng.normal(0, 4, (1000, 1000, 1)).round().astype(np.int16), (3, 4, 3))
    paths = [folder / f"{i:04}.jpg" for i in range(count)]
    for i, path in enumerate(paths):
        top, left = rng.integers(0, 60, 2)
        photo = photos[i % len(photos)][top:, left:]
        large = cv2.resize(photo, (4000, 3000), interpolation=cv2.INTER_CUBIC)
        Image.fromarray(cv2.add(large, grain, dtype=cv2.CV_8U)).save(path, quality=90)
    return paths


def large_jpegs() -> Iterator[Case]:
    size = 32
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "photos")).mkdir()
        paths = _write_large_photos(folder, size)
        define = og.pipeline_def(_training, batch_size=size, threads=THREADS, prefetch=0)
        theirs = dali_only(partial(_cropping_as_it_decodes, folder=root), {}, size)

        def check(outputs: Any) -> None:
            assert outputs[0].numpy().shape == (size, 3, 224, 224)
            small = og.fn.decoders.image(paths[0].read_bytes(), min_size=256)
            averaged = np.array(Image.open(paths[0]).reduce(8), np.float32)
            assert np.abs(small - averaged).mean() < 1

        megabytes = np.mean([path.stat().st_size for path in paths]) / 1e6
        work = (
            f"{size} JPEGs of 12 megapixels and {megabytes:.1f} MB: the same, with `min_size=256`"
        )
        ours = define(og.fn, root, min_size=256).run
        yield Case(work, ours, {"DALI with `image_random_crop`": theirs}, check)


def memory_by_epoch() -> list[int]:
    """Return the resident size in bytes after each of 20 epochs of the JPEG pipeline."""
    gc.collect()
    with tempfile.TemporaryDirectory() as root:
        write_photos(Path(root), 4 * BATCH + 100, quality=90)
        pipeline = og.pipeline_def(_training, batch_size=BATCH, threads=THREADS)(og.fn, root)
        sizes = []
        for _ in range(20):
            assert sum(len(labels) for _, labels in pipeline) == 4 * BATCH + 100
            sizes.append(4096 * int(Path("/proc/self/statm").read_text().split()[1]))
    return sizes


def operators() -> Iterator[Case]:
    images = _images()
    rng = np.random.default_rng(2)
    ragged = [x[: rng.integers(200, 257), : rng.integers(200, 257)].copy() for x in images]
    kinds = {
        "uint8": (images, "HWC"),
        "float32": (images.astype(np.float32) / 255 + 0.5, "HWC"),
        "ragged": (ragged, "HWC"),
        "CHW": (np.ascontiguousarray(images.transpose(0, 3, 1, 2)), "CHW"),
        "DHWC": (images.reshape(BATCH, 16, 64, 64, 3), "DHWC"),
        "7 channels": (rng.integers(0, 9999, (BATCH, 128, 128, 7), np.uint16), "HWC"),
        "points": (rng.random((BATCH, 4096, 2), np.float32), ""),
    }
    table = {"keys": list(range(256)), "values": np.sqrt(np.arange(256.0)).tolist()}
    outside = {"start": [-16, -16], "shape": [288, 288]}
    # Each has its kind of input, its arguments, and how far it may differ from DALI.
    calls: list[tuple[str, str, dict[str, Any], float | None]] = [
        ("crop", "uint8", {"crop": [224, 224]}, 0),
        (
            "crop_mirror_normalize",
            "uint8",
            {"mirror": 1, "dtype": "float16", "output_layout": "HWC"},
            0,
        ),
        ("crop_mirror_normalize", "7 channels", {"mirror": 1}, 0),
        ("slice", "uint8", outside | {"out_of_bounds_policy": "pad"}, 0),
        ("slice", "uint8", outside | {"out_of_bounds_policy": "reflect_101"}, 0),
        ("erase", "uint8", {"anchor": [60, 80], "shape": [48, 64], "axis_names": "HW"}, 0),
        ("flip", "uint8", {}, 0),
        ("flip", "CHW", {"horizontal": 0, "vertical": 1}, 0),
        ("coord_flip", "points", {}, 1e-6),
        ("transpose", "uint8", {"perm": [2, 0, 1]}, 0),
        ("transpose", "CHW", {"perm": [0, 2, 1]}, 0),
        ("pad", "ragged", {}, 0),
        ("resize", "uint8", {"size": [160, 160]}, 1),
        ("resize", "uint8", {"size": [320, 320], "interp_type": "cubic"}, 2),
        ("resize", "uint8", {"size": [128, 128], "interp_type": "nn"}, 0),
        ("resize", "DHWC", {"size": [12, 48, 48]}, 1),
        ("random_resized_crop", "uint8", {"size": [224, 224]}, None),
        ("brightness", "uint8", {"brightness": 1.2}, 1),
        ("contrast", "uint8", {"contrast": 1.2}, 1),
        ("brightness_contrast", "float32", {"brightness": 1.2, "contrast": 0.8}, 1e-5),
        ("color_twist", "uint8", {"hue": 20, "contrast": 1.2}, 1),
        ("hsv", "uint8", {"hue": 20, "value": 1.2}, 1),
        ("hue", "uint8", {"hue": 20}, 1),
        ("saturation", "uint8", {"saturation": 1.2}, 1),
        ("cast", "uint8", {"dtype": "float32"}, 0),
        ("cast", "float32", {"dtype": "float16"}, 1e-3),
        ("lookup_table", "uint8", table, 0),
        ("lookup_table", "uint8", table | {"dtype": "uint8"}, 0),
        ("normalize", "uint8", {"axis_names": "HW"}, 1e-3),
        ("normalize", "float32", {}, 1e-3),
        ("random.coin_flip", "uint8", {}, None),
        ("random.uniform", "uint8", {}, None),
    ]
    for name, kind, arguments, tolerance in calls:
        shown = ", ".join(
            f"{k}={v}" for k, v in arguments.items() if isinstance(v, str) or k in ("size", "perm")
        )

        def graph(fn: Any, x: Any, name: str = name, arguments: Any = arguments) -> Any:
            for part in name.split("."):
                fn = getattr(fn, part)
            return fn(x, **arguments)

        yield _case(f"`{name}({shown})`, {kind}", graph, kinds[kind], tolerance)
    yield _case("`x * 0.5`, uint8", lambda fn, x: x * 0.5, kinds["uint8"], 0)
    yield _case("`x + x`, uint8", lambda fn, x: x + x, kinds["uint8"], 0)
    yield _case("`math.log`, float32", lambda fn, x: fn.math.log(x), kinds["float32"], 1e-6)
    yield _case("`math.sqrt`, float32", lambda fn, x: fn.math.sqrt(x), kinds["float32"], 1e-6)
    yield _case(
        "`python_function`, uint8",
        lambda fn, x: fn.python_function(x, function=np.invert),
        kinds["uint8"],
        0,
    )
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "photos")).mkdir()
        files = [np.fromfile(x, np.uint8) for x in write_photos(folder, BATCH, quality=90)]
        yield _case("`decoders.image`, JPEG", lambda fn, x: fn.decoders.image(x), (files, ""), 1)
        ours, theirs = both(lambda fn: tuple(fn.readers.file(file_root=root)), {}, BATCH)
        # DALI's reader always works ahead, so only a run of batches shows what one costs it.
        yield Case("`readers.file`", ours, {"DALI": theirs}, agrees(theirs, 0), repeat=16)


def _case(work: str, graph: Any, data: tuple[Any, str], tolerance: float | None) -> Case:
    ours, theirs = both(graph, {"x": data}, BATCH)
    return Case(work, ours, {"DALI": theirs}, agrees(theirs, tolerance))
