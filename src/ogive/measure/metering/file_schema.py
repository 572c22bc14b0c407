"""What the files that a meter has read say about its values, and so what later data must fit."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from ogive.core.errors import ArgumentError, DataError
from ogive.core.messages import argument
from ogive.inputs.depth import PICTURES
from ogive.sources.faults import counted, some
from ogive.stats.accumulators.saved import require


class FileSchema(NamedTuple):
    kind: str
    first: str
    """The name of the first sample, for messages."""
    unit: bool
    full_scale: int | None
    """The value that stands for 1, if the values are unsigned integers."""
    labels: tuple[str, ...] | None
    """The names of the slices, such as a raster's bands."""
    columns: tuple[str, ...] | None
    """The channels of tables, even if those are pooled."""
    audio: tuple[int, ...] | None
    """The sample rate and the number of channels of recordings."""
    skipped: tuple[str, ...]

    @property
    def scale(self) -> int:
        """What results are divided by."""
        return (self.unit and self.full_scale) or 1

    def state(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in self._asdict().items()}

    @classmethod
    def of_state(cls, state: Mapping[str, Any], slices: int) -> Self:
        """Check the result of `state`, which may be damaged."""
        fields: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in state.items()}
        own = cls(**fields)
        require(type(own.unit) is bool, "unit")
        scale = own.full_scale
        require(scale is None or (type(scale) is int and scale > 0), "full_scale")
        require(own.labels is None or len(own.labels) == slices, "labels")
        require(all(type(path) is str for path in own.skipped), "skipped")
        return own

    def check_fits(self, later: Self) -> None:
        """Raise if one call could not pool the two, whatever their dtypes."""
        if self.audio and later.audio and self.audio != later.audio:
            own, other = (
                f"{counted(count, 'channel')} at {rate} Hz"
                for rate, count in (self.audio, later.audio)
            )
            raise DataError(
                f"{later.first} has {other}, but {self.first} before it has {own}; read both with "
                "the same " + argument("sample_rate") + ", and with " + argument("mono", True)
            )
        if self.columns and later.columns:
            for a, b in (self, later), (later, self):
                known = set(b.columns or ())
                if extra := [name for name in a.columns or () if name not in known]:
                    raise DataError(
                        f"{a.first} has columns that {b.first} lacks ({some(extra, 8)}); "
                        + argument("select")
                        + " the columns that all tables share, from the first one on"
                    )

    def merged(self, other: Self) -> Self:
        """Return the schema of two meters' files, whose tallies are added as they are."""
        self.check_fits(other)
        scaled = self.unit or (self.kind in PICTURES and other.kind in PICTURES)
        if scaled and self.full_scale != other.full_scale:
            raise DataError(
                f"{self.first} and {other.first} have different bit depths, so the meters that "
                "counted them cannot be merged; measure both together with "
                + argument("unit", True)
            )
        return self._replace(skipped=tuple(sorted({*self.skipped, *other.skipped})))


def check_same_unit(earlier: FileSchema | None, unit: bool, name: str) -> None:
    """Raise unless the data called `name` is scaled as that before it, which may be arrays."""
    if unit != bool(earlier and earlier.unit):
        scaled, plain = (name, "the data before it") if unit else ("the data before it", name)
        raise ArgumentError(
            f"{scaled} was opened with " + argument("unit", True) + f", but {plain} was not, so "
            "their values are on different scales; give a meter only such files, or none"
        )
