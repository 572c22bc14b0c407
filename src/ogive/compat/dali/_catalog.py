"""The supported operators: those of `ogive.fn`, with the few ways in which DALI's differ."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from types import ModuleType
from typing import Any, NamedTuple

from ogive import fn
from ogive.compat.dali import _python, _reader, _values
from ogive.compat.dali._decoders import CROPPING
from ogive.compat.dali._errors import Refused, unsupported
from ogive.compat.dali.data_node import DataNode, _added, _as_node
from ogive.fn._arguments import Data
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator

HINTS = ("bytes_per_sample_hint", "name", "preserve", "seed")
"""Every operator accepts these, and ignores those that it has no use for."""


class _Difference(NamedTuple):
    ignored: str = ""
    """Arguments that do not change the result."""
    hidden: str = ""
    """Native arguments that are not offered."""
    defaults: Mapping[str, Any] = {}
    function: Callable[..., Any] | None = None
    """What to call in place of the native operator."""
    outputs: int = 1
    old_name: str = ""
    class_name: str = ""
    leading: Sequence[str] = ()
    """The arguments that its class takes by position."""


def _overriding_rate(native: Callable[..., Any], rate: str) -> Callable[..., Any]:
    """Wrap an operator so that its argument `rate` overrides the rate that the audio carries.

    DALI uses the sample rate that it is given, without checking it.
    """
    lower = inspect.unwrap(native)

    @wraps(lower)
    def lenient(data: Data, /, **arguments: Any) -> Data:
        if isinstance(data, Lazy) and rate in arguments:
            data = data._replace(info=data.info._replace(rates=None))
        return lower(data, **arguments)

    return operator()(lenient)


_DECODER_HINTS = (
    "affine cache_batch_copy cache_debug cache_size cache_threshold cache_type "
    "device_memory_padding device_memory_padding_jpeg2k host_memory_padding "
    "host_memory_padding_jpeg2k hw_decoder_load hybrid_huffman_threshold jpeg_fancy_upsampling "
    "memory_stats preallocate_height_hint preallocate_width_hint split_stages use_chunk_allocator"
)
_EXTENSIONS = "jpg jpeg png bmp tif tiff pnm ppm pgm pbm jp2 webp flac ogg wav"
_DIFFERENCES = {
    **dict.fromkeys(
        ("color_twist", "crop", "crop_mirror_normalize", "hue", "saturation", "slice"),
        _Difference("image_type"),
    ),
    **{
        f"decoders.image{kind}": _Difference(_DECODER_HINTS, old_name=f"image_decoder{kind}")
        for kind in ("", "_crop", "_random_crop", "_slice")
    },
    "audio_resample": _Difference(function=_overriding_rate(fn.audio_resample, "in_rate")),
    "decoders.audio": _Difference(outputs=2, old_name="audio_decoder"),
    "external_source": _Difference(
        "blocking cuda_stream parallel prefetch_queue_depth use_copy_kernel",
        hidden="shard_id",
        function=_python.external_source,
        leading=("source", "num_outputs"),
    ),
    "mel_filter_bank": _Difference(
        defaults={"sample_rate": 44100},
        function=_overriding_rate(fn.mel_filter_bank, "sample_rate"),
    ),
    "mfcc": _Difference(defaults={"axis": 0}, class_name="MFCC"),
    "python_function": _Difference(
        function=_python.python_function, leading=("function", "num_outputs")
    ),
    "random.coin_flip": _Difference(old_name="coin_flip"),
    "random.uniform": _Difference(old_name="uniform"),
    "random_resized_crop": _Difference("minibatch_size temp_buffer_hint"),
    "readers.file": _Difference(
        "dont_use_mmap initial_fill lazy_init prefetch_queue_depth read_ahead skip_cached_images "
        "tensor_init_bytes",
        hidden="sampler",
        defaults={"file_filters": [f"*.{extension}" for extension in _EXTENSIONS.split()]},
        function=_reader.file,
        old_name="file_reader",
    ),
    "resize": _Difference("image_type minibatch_size temp_buffer_hint"),
}


class Entry:
    """One operator, as DALI programs call it."""

    def __init__(self, name: str, native: Callable[..., Any]) -> None:
        self.name, self.native = name, native
        self.difference = difference = _DIFFERENCES.get(name, _Difference())
        self.ignored = difference.ignored.split()
        self.arguments = [
            x.name
            for x in inspect.signature(native).parameters.values()
            if x.kind in (x.KEYWORD_ONLY, x.POSITIONAL_OR_KEYWORD)
            and x.name not in (*self.ignored, *difference.hidden.split())
        ]

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return `device` and the arguments that have an effect, with deprecated names replaced."""
        kept: dict[str, Any] = {}
        for name, value in given.items():
            name = "dtype" if name == "output_dtype" and "dtype" in self.arguments else name
            if value is None:
                continue
            if name in kept:
                raise Refused(f"{self.name}: give dtype or output_dtype, not both")
            if name in (*self.arguments, "device"):
                kept[name] = value
            elif name not in (*self.ignored, *HINTS):
                raise unsupported(f"the argument {name!r} of {self.name}")
        if kept.get("device", "cpu") not in ("cpu", "gpu", "mixed"):
            raise Refused(f"{self.name}: device is cpu, gpu or mixed, not {kept['device']!r}")
        return kept

    def by_name(self, leading: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Return all arguments by name, including those that were given by position."""
        names = self.difference.leading or ("device",)
        if len(leading) > len(names) or given.keys() & names[: len(leading)]:
            raise Refused(f"{self.name}: give each argument once, and by name")
        return {**dict(zip(names, leading, strict=False)), **given}

    def __call__(self, inputs: Sequence[Any], given: Mapping[str, Any]) -> Any:
        if self.name == "external_source":  # It has no inputs.
            inputs, given = (), self.by_name(inputs, given)
        if sizes := {len(x) for x in inputs if _is_set(x)}:
            if len(sizes) > 1:
                raise Refused(f"{self.name}: lists of inputs must be equally long")
            return [
                self([x[i] if _is_set(x) else x for x in inputs], given) for i in range(max(sizes))
            ]
        arguments = dict(self.difference.defaults)
        for name, value in self.checked(given).items():
            value = value if name == "source" else _values.native(value)
            if value is not None and not (name == "seed" and isinstance(value, int) and value < 0):
                arguments[name] = value
        device, count = arguments.pop("device", None), arguments.get("num_outputs")
        nodes = _added(
            self.name,
            self.difference.function or self.native,
            [_as_node(x) for x in inputs],
            arguments,
            device,
            count if isinstance(count, int) and count > 0 else self.difference.outputs,
        )
        listed = len(nodes) > 1 or (self.name == "external_source" and count is not None)
        return nodes if listed else nodes[0]


def _is_set(value: Any) -> bool:
    """Whether an input is a list of nodes, to each of which the operator is applied."""
    return isinstance(value, list | tuple) and any(isinstance(x, DataNode) for x in value)


def _native(module: ModuleType, prefix: str = "") -> Iterator[tuple[str, Callable[..., Any]]]:
    for name in module.__all__:
        if not isinstance(found := getattr(module, name), ModuleType):
            yield prefix + name, found
        elif found is not fn.math:
            yield from _native(found, f"{prefix}{name}.")


CATALOG = [Entry(*pair) for pair in sorted((dict(_native(fn)) | CROPPING).items())]
