"""The sections of docs/operator-performance.md, other than torchvision's."""

from benchmarks import planning
from benchmarks.operators import (
    array_readers,
    augmentation,
    boxes,
    coco,
    colour_pasting,
    conditionals,
    filters,
    own_data,
    random_draws,
    reductions,
    segmentation,
    shape_views,
    speech_manifests,
    warps,
)
from benchmarks.programs import detection, shards, speech, video, volumes

SECTIONS = {
    "programs": [detection.cases, volumes.cases, speech.cases],
    "shards": [shards.cases],
    "video": [video.cases],
    "pipeline-readers": [array_readers.cases, coco.cases, speech_manifests.cases],
    "own-data": [own_data.cases],
    "planning": [planning.cases],
    "augmentation": [augmentation.cases],
    "conditionals": [conditionals.cases],
    "warps": [warps.cases],
    "filters": [filters.cases],
    "reductions": [reductions.cases],
    "colour": [colour_pasting.cases],
    "random": [random_draws.cases],
    "shapes": [shape_views.cases],
    "boxes": [boxes.cases, segmentation.cases],
}
