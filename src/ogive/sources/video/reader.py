"""Video files as samples."""

from ogive.sources.faults import reading
from ogive.sources.formats import Entry, File
from ogive.sources.options import Options


def entries(file: File, options: Options) -> list[Entry]:
    with reading(file.path, "video"):
        from ogive.sources.video.clip import VideoSample

        return [VideoSample(file, options)]
