"""Turning the items of a stream into arrays, each with its mask, weights and labels."""

from collections.abc import Generator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ogive.core.adopt import Adopted, is_tensor, locate
from ogive.core.companions import Companions
from ogive.core.errors import OgiveError
from ogive.inputs.arrays import Entries
from ogive.inputs.companions import companions_of
from ogive.inputs.libraries import library_of
from ogive.inputs.spec import InputSpec
from ogive.inputs.stream import Stream

if TYPE_CHECKING:
    from ogive.inputs.labelled.pooling import Pooling


class StreamBatch(NamedTuple):
    entries: Entries
    companions: Sequence[Companions]


class StreamReader:
    def __init__(self, stream: Stream, spec: InputSpec) -> None:
        self._stream, self._spec = stream, spec
        self.pooling: Pooling | None = None
        """Set if the first array is another library's object. It arranges all to match that."""
        self.has_tensors = self._has_begun = False

    def read(self) -> Generator[StreamBatch, None, None]:
        """Make a pass. Each batch is valid until the next is asked for."""
        count = 0
        try:
            for batch in self._stream.open():
                entries, companions = [], []
                for array in batch:
                    self.has_tensors = self.has_tensors or is_tensor(array)
                    name = f"array {count} of the stream"
                    array, own = self._located(array, name)
                    entries.append((name, array))
                    companions.append(own)
                    count += 1
                if entries:
                    yield StreamBatch(entries, companions)
                batch = array = own = entries = companions = ()  # type: ignore[assignment]
        except OgiveError:
            raise
        except Exception as error:
            error.add_note(f"The stream raised this after it had given {count} arrays to ogive.")
            raise

    @cached_property
    def _shared(self) -> Companions:
        return companions_of(self._spec.where, self._spec.weights, self._spec.by)

    def _located(self, array: Any, name: str) -> tuple[Adopted, Companions]:
        is_first, self._has_begun, spec = not self._has_begun, True, self._spec
        if not (self.pooling or library_of(array)):
            return locate(array, name), self._shared
        from ogive.inputs.labelled.pooling import Pooling
        from ogive.inputs.labelled.unwrap import load

        if is_first:
            self.pooling = Pooling.of(spec)
        if self.pooling:
            array, companions = self.pooling.take(array, name, spec.where, spec.weights, spec.by)
            return locate(load(array, name), name), companions.loaded()
        array, _ = Pooling.of(InputSpec()).take(array, name)
        return locate(load(array, name), name), self._shared
