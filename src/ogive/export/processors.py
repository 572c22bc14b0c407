"""The image processors of Transformers 5.27 that do not normalize in the usual way.

A processor's file names its class, but leaves out what the class supplies or does in its code.
"""

from typing import Any, NamedTuple


class Processor(NamedTuple):
    defaults: tuple[tuple[str, Any], ...] = ()
    """Its unusual default settings, which apply where the file has none."""
    ignoring: str | None = None
    """If it never reads `image_mean` and `image_std`, what it does instead."""
    bgr: bool = False
    """Whether it reverses the channels before it normalizes them."""


_OFF = Processor((("do_normalize", False),))
_UNNORMALIZED = Processor(ignoring="it does not normalize")
_BY_IMAGE = Processor(ignoring="it normalizes each image by that image's own mean and deviation")

# Keyed by a prefix of the class name.
_UNUSUAL = {
    "Chameleon": Processor((("rescale_factor", 0.0078),)),
    "EfficientLoFTR": _UNNORMALIZED,
    "EfficientNet": Processor((("include_top", True),)),
    "Gemma4": _OFF,
    "GLPN": _OFF,
    "Kosmos2_5": _BY_IMAGE,
    "LayoutLMv2": Processor(ignoring="the model normalizes its input itself"),
    "LightGlue": _UNNORMALIZED,
    "MobileViT": _UNNORMALIZED,
    "Pix2Struct": _BY_IMAGE,
    "PPOCRV6SmallRec": Processor(bgr=True),
    "RTDetr": _OFF,
    "SuperGlue": _UNNORMALIZED,
    "SuperPoint": _UNNORMALIZED,
    "Swin2SR": _UNNORMALIZED,
    "TimmWrapper": Processor(ignoring="it takes mean and std from pretrained_cfg in config.json"),
    "Tipsv2": _OFF,
    "UVDoc": _OFF,
    "Vivit": Processor((("rescale_factor", 1 / 127.5), ("offset", True))),
}


def name_in(config: dict[str, Any]) -> str:
    """Return the class that a file names. Older files call it a feature extractor."""
    return str(config.get("image_processor_type") or config.get("feature_extractor_type"))


def named(name: str) -> Processor:
    return next((x for start, x in _UNUSUAL.items() if name.startswith(start)), Processor())
