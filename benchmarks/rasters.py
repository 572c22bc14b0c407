"""Statistics of GeoTIFFs and videos, beside only reading them or loading them first."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import skimage.data
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from benchmarks.timing import THREADS, Case

_GEO = (33550, "d", 3, (10.0, 10.0, 0.0))
_NODATA = (42113, "s", 0, "0")
_SIDE = 2048


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _rasters(Path(folder))
        yield _composite(Path(folder))
        yield from _videos(Path(folder))


def _case(work: str, path: Path, peer: str, read: Any, values: Any) -> Case:
    """`values` has a column for each channel, and may be masked."""

    def check(stats: og.Stats) -> None:
        assert_array_equal(stats.count, np.ma.count(values, 0))
        assert_allclose(stats.mean, [column.mean(dtype="f8") for column in values.T], rtol=1e-9)

    ours = partial(og.summarize, path, per="C", threads=THREADS, progress=False)
    return Case(work, ours, {peer: partial(read, path)}, check, nbytes=values.nbytes)


def _read_pages(path: Path) -> None:
    with tifffile.TiffFile(path) as file:
        for page in file.pages:
            page.asarray(maxworkers=THREADS)


def _rasters(folder: Path) -> Iterator[Case]:
    photo = np.tile(skimage.data.astronaut(), (_SIDE // 512, _SIDE // 512, 1))[..., [0, 1, 2, 0]]
    scene = photo * np.uint16(30) + np.random.default_rng(0).integers(1, 30, photo.shape, "u2")
    outside = np.tri(_SIDE, k=-_SIDE // 2, dtype=bool)
    scene[outside] = 0
    values = np.ma.masked_equal(scene, 0).reshape(-1, 4)
    tiled = {"tile": (256, 256), "compression": "zlib"}
    kinds: dict[str, dict[str, Any]] = {
        "Deflate tiles, nodata": {**tiled, "predictor": True},
        "planar LZW strips, nodata": {"compression": "lzw", "planarconfig": "separate"},
        "uncompressed, nodata": {},
        "Deflate tiles, a mask": {**tiled, "predictor": True},
    }
    for kind, options in kinds.items():
        path, masked = folder / "scene.tif", "mask" in kind
        with tifffile.TiffWriter(path) as writer:
            writer.write(
                np.moveaxis(scene, 2, 0) if "planar" in kind else scene,
                **{"photometric": "minisblack", "planarconfig": "contig", **options},
                extratags=[_GEO] if masked else [_GEO, _NODATA],
            )
            if masked:
                writer.write(~outside, subfiletype=4, photometric="mask", **tiled)
        work = f"GeoTIFF of {_SIDE}x{_SIDE}x4 uint16, {kind}"
        yield _case(work, path, "tifffile reading only", _read_pages, values)


def _composite(folder: Path) -> Case:
    """Each scene has a band of clouds, which is marked as nodata."""
    scenes = np.random.default_rng(0).integers(1, 10_000, (12, 1024, 1024, 4), "u2")
    paths = [folder / f"month {i}.tif" for i in range(len(scenes))]
    for i, (path, scene) in enumerate(zip(paths, scenes, strict=True)):
        scene[60 * i : 60 * i + 200] = 0
        layout: dict[str, Any] = {"photometric": "minisblack", "planarconfig": "contig"}
        tifffile.imwrite(path, scene, **layout, extratags=[_GEO, _NODATA])
    expected = np.ma.median(np.ma.masked_equal(scenes[:, ::50], 0), 0)

    def load_first() -> Any:
        stack = np.stack([tifffile.imread(path, maxworkers=THREADS) for path in paths])
        return og.median(stack, 0, nodata=0, threads=THREADS)

    return Case(
        "per-pixel median of 12 GeoTIFFs of 1024x1024x4 uint16, nodata",
        partial(og.median, paths, per="HWC", threads=THREADS, progress=False),
        {"tifffile, `np.stack` and ogive": load_first},
        lambda found: assert_array_equal(found[::50], expected),
        nbytes=scenes.nbytes,
    )


def _frames(path: Path) -> Iterator[Any]:
    with av.open(str(path)) as container:
        stream, converter = container.streams.video[0], av.video.reformatter.VideoReformatter()
        stream.thread_type, stream.thread_count = "AUTO", THREADS
        for frame in container.decode(stream):
            yield converter.reformat(frame, format="rgb24", threads=1).to_ndarray()


def _read_frames(path: Path) -> None:
    for _ in _frames(path):
        pass


def _videos(folder: Path) -> Iterator[Case]:
    """LeRobot writes AV1 with a key frame in every two."""
    os.environ.setdefault("SVT_LOG", "1")
    photo = np.tile(skimage.data.astronaut(), (2, 2, 1))
    for name, codec, options in (
        ("H.264", "libx264", {"g": "50", "preset": "veryfast"}),
        ("AV1", "libsvtav1", {"g": "2", "preset": "12", "crf": "30"}),
    ):
        path = folder / f"{name}.mp4"
        with av.open(str(path), "w") as container:
            stream: Any = container.add_stream(codec, 30, options=options)
            stream.width, stream.height = 640, 480
            for i in range(200):
                pixels = np.ascontiguousarray(photo[i : i + 480, i : i + 640])
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            container.mux(stream.encode())
        values = np.concatenate([frame.reshape(-1, 3) for frame in _frames(path)])
        work = f"{name} video, 200 frames of 640x480"
        yield _case(work, path, "PyAV decoding to RGB only", _read_frames, values)
