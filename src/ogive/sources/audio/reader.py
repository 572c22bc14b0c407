"""Audio files as samples."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ogive.core.dtypes import FLOAT32, Array
from ogive.core.errors import BadFileError, DataError
from ogive.core.messages import argument
from ogive.sources.audio.convert import converted, copy_block, gather, length_at
from ogive.sources.audio.decode import AT_ONCE, Sound, describe
from ogive.sources.buffers import borrowed
from ogive.sources.faults import counted, reading
from ogive.sources.filesystem import Stamp, stamp_of
from ogive.sources.formats import Entry, File
from ogive.sources.options import Options
from ogive.sources.ranges import WHOLE, expect, extents_of
from ogive.sources.raw import reopened
from ogive.sources.sample import Part, Sample, Slab

MOST_LOADED = 1 << 31
_SLAB_BYTES = 1 << 20


def entries(file: File, options: Options) -> list[Entry]:
    with reading(file.path, "audio"), options.fs.open(file.path) as stream:
        return [
            AudioSample(file, stamp_of(options.fs, file.path, stream), describe(stream), options)
        ]


class AudioSample(Sample):
    """A recording, which is decoded from its start by one thread."""

    __slots__ = ("dtype", "name", "nbytes", "options", "path", "rate", "shape", "sound", "stamp")
    shape: tuple[int, int]
    rate: int
    whole_rows = True

    def __init__(self, file: File, stamp: Stamp, sound: Sound, options: Options) -> None:
        self.name, self.path, self.nbytes, self.stamp = file.name, file.path, file.size, stamp
        self.sound, self.options, self.dtype = sound, options, FLOAT32
        self.rate = options.sample_rate or sound.rate
        self.shape = length_at(sound, self.rate), 1 if options.mono else sound.channels

    def load(self) -> Slab:
        if (size := self.shape[0] * self.shape[1]) > MOST_LOADED:
            raise BadFileError(
                self.path,
                f"its {size:,} values are past the limit of {MOST_LOADED:,} decoded at once; "
                "statistics have no such limit",
            )
        values = np.empty(self.shape, np.float32)
        gather(self._blocks(AT_ONCE), values)
        return self._slab(values, 0)

    def parts(self, limit: int) -> list[Part]:
        extents = extents_of(self.options.fs, self.path, (0, self.stamp[0]))
        return [Part(self.nbytes, partial(self._read, limit), extents)]

    def _read(self, limit: int) -> Iterator[Slab]:
        channels = self.shape[1]
        frames = max(1, min(min(limit, _SLAB_BYTES) // (4 * channels), self.shape[0]))
        with borrowed(4 * frames * channels) as memory:
            room, held, done = memory.view(np.float32).reshape(frames, channels), 0, 0
            for block in self._blocks(limit):
                while len(block):
                    taken, block = block[: frames - held], block[frames - held :]
                    copy_block(taken, room[held : held + len(taken)])
                    held += len(taken)
                    if held == frames:
                        yield self._slab(room, done)
                        held, done = 0, done + held
            if held:
                yield self._slab(room[:held], done)

    def _blocks(self, limit: int) -> Iterator[Array]:
        with (
            reopened(self.options.fs, self.path, self.stamp) as stream,
            reading(self.path, "audio"),
        ):
            expect(stream, [WHOLE], min(limit, _SLAB_BYTES))
            mono = self.options.mono
            yield from converted(stream, self.sound, self.rate, mono, np.float32, limit)

    def _slab(self, values: Array, start: int) -> Slab:
        return Slab(values, FLOAT32, self.shape, (start, 0), self.options.nodata)


def check_alike(samples: Sequence[Sample]) -> None:
    """Refuse recordings that differ in rate or in their number of channels."""
    first, *rest = (sample for sample in samples if isinstance(sample, AudioSample))
    faults = []
    if other := next((x for x in rest if x.rate != first.rate), None):
        faults.append(
            f"{first.name} is at {first.rate} Hz but {other.name} is at {other.rate} Hz; "
            + argument("sample_rate", min(x.rate for x in (first, *rest)))
            + " resamples all to one rate"
        )
    if other := next((x for x in rest if x.shape[1] != first.shape[1]), None):
        faults.append(
            f"{first.name} has {counted(first.shape[1], 'channel')} but {other.name} has "
            f"{other.shape[1]}; " + argument("mono", True) + " averages the channels of each"
        )
    if faults:
        raise DataError(faults[0] + ". Also, " + faults[1] if faults[1:] else faults[0])
