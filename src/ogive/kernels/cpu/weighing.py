"""The total weight of each slice's counted values."""

from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import FloatTable, IntTable
from ogive.kernels.cpu.records import RecordView, Tile, fetch_records, record_count, tile_length


@inline
def _add(sums: FloatTable, s: int, weight: float) -> None:
    total = sums[s, 0] + weight
    sums[s, 0], sums[s, 1] = total, sums[s, 1] + (weight - (total - sums[s, 0]))


@compiled_with(Passes.UNROLL)
def add_weights(view: RecordView, tile: Tile, counts: IntTable, sums: FloatTable) -> None:
    """Add to each slice's row of `sums`, which holds a sum and what its rounding has lost.

    Values without weights weigh 1.
    """
    place = 0
    while place < record_count(view):
        length = tile_length(view, place)
        count, only = fetch_records(view, place, length, tile, counts)
        place += length
        if only >= 0 and not view.weighted:
            _add(sums, only, float(count))
            continue
        for i in range(count):
            _add(sums, tile.slices[i], tile.weights[i] if view.weighted else 1.0)
