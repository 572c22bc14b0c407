"""The `readers.nemo_asr` source."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import BadFileError, MissingFileError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._audio_decoder import Decoding, decoding_of
from ogive.fn._reader import Order, reader, reader_of
from ogive.fn._stored_files import StoredFiles, absolute, with_archives
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run
from ogive.sources.audio.decode import Sound, describe, part_of
from ogive.sources.audio.manifest import Manifests
from ogive.sources.faults import FormatError, reading, some
from ogive.sources.filesystem import LOCAL, FileSystem, regular_file
from ogive.sources.listing import PathLike, as_paths
from ogive.sources.locations import located

_AHEAD = 256
"""How many of the clips beyond a batch may be prepared for download."""


class _Clips(StoredFiles):
    def __init__(
        self, fs: FileSystem, listed: Manifests, decoding: Decoding, outputs: list[bool]
    ) -> None:
        """`outputs` says whether each of the audio, the rate, the text and the index is wanted."""
        super().__init__(fs, listed.paths)
        self.listed, self.decoding, self.outputs = listed, decoding, outputs
        self._whole = np.asarray(self.listed.offsets) < 0
        self._whole[list(listed.faults)] = False

    def known(self) -> list[Lazy]:
        audio = np.empty((0,) * (3 - self.decoding.mono), self.decoding.dtype.numpy)
        rest = np.empty(0, np.float32), np.empty((0, 0), np.uint8), np.empty((0, 1), np.int64)
        return self._chosen([Lazy.of(Batch(x)) for x in (audio, *rest)])

    def _chosen(self, outputs: list[Lazy]) -> list[Lazy]:
        return [x for x, wanted in zip(outputs, self.outputs, strict=True) if wanted]

    def names(self, indices: Array) -> list[str]:
        place, faults = self.listed.place, self.listed.faults
        return [
            place(i) if i in faults else f"{self.paths[i]} ({place(i)})" for i in indices.tolist()
        ]

    def download(self, indices: Array, later: Array) -> object:
        """Download ahead only for clips with no offset. The others are parts of long files."""
        return super().download(*(x[self._whole[x]] for x in (indices, later[:_AHEAD])))

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        clips, paths, names = indices.tolist(), self.paths_of(indices), run.names
        assert names is not None

        def probe(i: int) -> Sound:
            if fault := self.listed.faults.get(clips[i]):
                raise BadFileError(names[i], fault)
            with reading(names[i], "audio"):
                regular_file(self.fs, paths[i])
                with self.fs.open(paths[i]) as stream:
                    return self._part(describe(stream), clips[i])

        sounds = run.each(probe, brief=True)
        audio, rates = self.decoding.of(sounds, lambda i: self.fs.open(paths[i]), names)
        texts = list(map(self.listed.text, clips))
        lengths = np.array([[len(text)] for text in texts], np.int64)
        rest = (
            Batch._packed(np.frombuffer(bytearray().join(texts), np.uint8), UINT8, lengths),
            Batch(np.asarray(self.listed.numbers, np.int64)[indices, None]),
        )
        return self._chosen([audio, rates, *(Lazy.of(x, own=True) for x in rest)])

    def _part(self, sound: Sound, index: int) -> Sound:
        """Return the part of a file that a line asks for. Times are rounded down to frames."""
        offset, duration = self.listed.offsets[index], self.listed.durations[index]
        first = int(max(offset, 0) * sound.rate)
        if first > sound.frames:
            raise FormatError(
                f"its offset of {offset:g} s is past the end of the audio, at "
                f"{sound.frames / sound.rate:g} s; correct the manifest"
            )
        left = sound.frames - first
        return part_of(
            sound, first, left if duration < 0 else min(left, int(duration * sound.rate))
        )


@reader("readers.nemo_asr")
def nemo_asr(
    *,
    manifest_filepaths: PathLike | Iterable[PathLike],
    sample_rate: float = -1,
    quality: float = 50,
    downmix: bool = True,
    dtype: DTypeLike = "float32",
    min_duration: float = 0,
    max_duration: float = 0,
    read_sample_rate: bool = True,
    read_text: bool = True,
    read_idxs: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read and decode the clips of speech that NeMo manifests list.

    Each line of a manifest is a JSON object with an `audio_filepath`. It may have a `text`, and an
    `offset` and a `duration` in seconds, which select a part of the file.

    Args:
        manifest_filepaths: One or more manifests. Relative paths in one start at the working
            folder if its files are found there, and otherwise at the manifest's folder.
        sample_rate: The rate to resample to. 0 or less keeps each file's rate.
        quality: The quality of resampling, from 0 to 100, as in `audio_resample`.
        downmix: Whether to average the channels into one.
        dtype: float32, whose full scale is 1, or int16 or int32, which use their whole range.
        min_duration: If positive, leave out the lines that state a shorter duration, or none.
        max_duration: If positive, leave out the lines that state a longer duration.
        read_sample_rate: Whether to output the rate of the returned audio, as a float32 scalar.
        read_text: Whether to output the text, as UTF-8 bytes in uint8.
        read_idxs: Whether to output the clip's index among those that are kept of its own
            manifest, as int64 of shape (1,).
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, as in `readers.file`.

    Returns:
        The audio, of shape (frames,) or without `downmix` (frames, channels). Then those of the
        rate, the text and the index that are asked for.
    """
    decoding = decoding_of(max(read.number("sample_rate", sample_rate), 0), quality, downmix, dtype)
    outputs = [
        True,
        read.switch("read_sample_rate", read_sample_rate),
        read.switch("read_text", read_text),
        read.switch("read_idxs", read_idxs),
    ]
    limits = read.number("min_duration", min_duration), read.number("max_duration", max_duration)
    fs, manifests = located(as_paths(manifest_filepaths), storage_options, LOCAL)
    manifests = list(map(absolute, manifests))
    listed = Manifests(with_archives(fs, manifests), manifests, *limits)
    if not listed.paths:
        hint = "; see min_duration and max_duration" if max(limits) > 0 else ""
        raise MissingFileError(f"No clips found in {some(manifests)}{hint}")
    fs, listed.paths = located(listed.paths, storage_options, fs)
    return reader_of(_Clips(with_archives(fs, listed.paths), listed, decoding, outputs), **order)
