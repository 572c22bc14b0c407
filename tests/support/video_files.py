"""Small videos, and their frames as PyAV decodes them from end to end."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import Interpolation

ACCURATE = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND


def write_video(path, count, codec="libvpx-vp9", options=None, size=(32, 48), times=None, seed=0):
    """Write a pan over coloured blocks, at 10 frames a second or at `times` in tenths."""
    height, width = size
    blocks = np.random.default_rng(seed).integers(0, 256, (height, width + count, 3), np.uint8)
    scene = blocks.repeat(8, 0).repeat(8, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10, options={"g": "6"} | (options or {}))
        stream.height, stream.width = size
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for i in range(count):
            frame = av.VideoFrame.from_ndarray(scene[:height, i : i + width].copy(), "rgb24")
            frame.pts, frame.time_base = i if times is None else int(times[i]), Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def played(path, format="rgb24"):
    with av.open(str(path)) as container:
        frames = container.decode(video=0)
        return np.stack([x.to_ndarray(format=format, interpolation=ACCURATE) for x in frames])
