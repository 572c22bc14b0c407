"""How `ogive stats` names the channels of rasters and video."""

import av
import numpy as np
import tifffile


def labels(out):
    return [line.split()[0] for line in out.splitlines()[2:5]]


def test_bands_go_by_their_descriptions(ogive):
    item = '<Item name="DESCRIPTION" sample="{}" role="description">{}</Item>'
    text = f"<GDALMetadata>{item.format(0, 'nir')}{item.format(2, '[bold]')}</GDALMetadata>"
    tags = [(42112, "s", 0, text), (42113, "s", 0, "0")]
    tifffile.imwrite("a.tif", np.ones((4, 5, 3), "u1"), extratags=tags)
    status, out, _ = ogive("stats", "a.tif")
    assert (status, labels(out)) == (0, ["nir", "1", "[bold]"])


def test_video_is_measured_by_colour(ogive):
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", width=32, height=16)
        frame = av.VideoFrame.from_ndarray(np.zeros((16, 32, 3), "u1"), format="rgb24")
        container.mux(stream.encode(frame) + stream.encode())
    status, out, _ = ogive("stats", "a.mp4")
    assert (status, labels(out)) == (0, ["R", "G", "B"])
