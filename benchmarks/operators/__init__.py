"""Single operators beside DALI, with a module for each family."""

from benchmarks.operators import (
    augmentation,
    colour_pasting,
    conditionals,
    filters,
    random_draws,
    reductions,
    shape_views,
    warps,
)

FAMILIES = {
    "augmentation": augmentation.cases,
    "conditionals": conditionals.cases,
    "warps": warps.cases,
    "filters": filters.cases,
    "reductions": reductions.cases,
    "colour": colour_pasting.cases,
    "random": random_draws.cases,
    "shapes": shape_views.cases,
}
"""The cases of each section of docs/operator-performance.md."""
