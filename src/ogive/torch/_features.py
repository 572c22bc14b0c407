"""Which axis of a module's input, output or weight holds its features."""

from functools import cache
from typing import Any

_LAST = (
    "Linear Bilinear Embedding EmbeddingBag LayerNorm RMSNorm RNNBase RNNCellBase "
    "MultiheadAttention Transformer TransformerEncoder TransformerDecoder "
    "TransformerEncoderLayer TransformerDecoderLayer"
)
_SECOND = (
    "BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm LazyBatchNorm1d LazyBatchNorm2d "
    "LazyBatchNorm3d GroupNorm LocalResponseNorm Upsample ChannelShuffle"
)
_SPATIAL = (
    "Conv ConvTranspose InstanceNorm LazyInstanceNorm MaxPool AvgPool LPPool AdaptiveMaxPool "
    "AdaptiveAvgPool MaxUnpool ConstantPad ReflectionPad ReplicationPad CircularPad"
)


@cache
def _axes() -> dict[type, int]:
    from torch import nn

    named = dict.fromkeys(_LAST.split(), -1) | dict.fromkeys(_SECOND.split(), 1)
    # These may come without a batch axis, so they count from the end.
    named |= {f"{name}{n}d": -1 - n for name in _SPATIAL.split() for n in (1, 2, 3)}
    named |= {"PixelShuffle": -3, "PixelUnshuffle": -3}
    return {getattr(nn, name): axis for name, axis in named.items()}


def feature_axis(module: Any) -> int | None:
    """Return the feature axis that the module's type implies, or None."""
    if _is_transposed_linear(module):
        return -1
    return next((_axes()[kind] for kind in type(module).__mro__ if kind in _axes()), None)


def input_axis_of(module: Any, parameter: str) -> int | None:
    """Return the axis of a module's parameter that runs over the inputs, or None if unknown."""
    from torch import nn

    if isinstance(module, nn.RNNBase | nn.RNNCellBase | nn.MultiheadAttention):
        return 1 if "weight" in parameter else None
    if parameter != "weight":
        return None
    transposed = nn.ConvTranspose1d | nn.ConvTranspose2d | nn.ConvTranspose3d
    if isinstance(module, transposed) or _is_transposed_linear(module):
        return 0
    # An embedding is pruned as the head that may be tied to it.
    usual = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Embedding | nn.EmbeddingBag
    return 1 if isinstance(module, usual) else None


def _is_transposed_linear(module: Any) -> bool:
    """Tell whether this is GPT-2's `Conv1D`, a linear layer whose weight is (inputs, outputs)."""
    named = any(kind.__name__ == "Conv1D" for kind in type(module).__mro__)
    return named and getattr(getattr(module, "weight", None), "ndim", 0) == 2


def entry_of(module: Any) -> Any:
    """Return the innermost first module of a `Sequential`, which receives its input."""
    from torch import nn

    while isinstance(module, nn.Sequential) and len(module):
        module = module[0]
    return module
