"""The ways in which DALI's operators are called differently from those of `ogive.fn`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from ogive import fn
from ogive.compat.dali import _python, _video
from ogive.compat.dali._boxes import failing_at_once
from ogive.fn._arguments import Data
from ogive.fn._numpy_reader import with_region
from ogive.fn._segmentation import count_outputs
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator


class Difference(NamedTuple):
    ignored: str = ""
    """Arguments that do not change the result."""
    hidden: str = ""
    """Native arguments that are not offered."""
    defaults: Mapping[str, Any] = {}
    function: Callable[..., Any] | None = None
    """What to call in place of the native operator."""
    wrapper: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda call: call
    """Wraps the call, which for a reader is that of its endless form."""
    outputs: int | Callable[[Mapping[str, Any]], int | list[str]] = 1
    """The number of outputs or their keys, which is needed even if the arguments are wrong."""
    renamed: Mapping[str, str] = {}
    """The current name of each deprecated argument."""
    old_names: str = ""
    """Deprecated names that DALI still accepts."""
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


def _filtering_every_axis(native: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a filter so that three axes without a layout are a volume, and not an HWC image."""
    lower = vars(native)["__wrapped__"]  # `inspect.unwrap` would drop its per-frame arguments.

    @wraps(lower)
    def spatial(data: Data, /, **arguments: Any) -> Data:
        if isinstance(data, Lazy) and data.ndim == 3 and not data.layout:
            return lower(data._replace(layout="DHW"), **arguments)._replace(layout="")
        return lower(data, **arguments)

    return operator()(spatial)


_DECODER_HINTS = (
    "affine cache_batch_copy cache_debug cache_size cache_threshold cache_type "
    "device_memory_padding device_memory_padding_jpeg2k host_memory_padding "
    "host_memory_padding_jpeg2k hw_decoder_load hybrid_huffman_threshold jpeg_fancy_upsampling "
    "memory_stats preallocate_height_hint preallocate_width_hint split_stages use_chunk_allocator"
)
_READER_HINTS = (
    "dont_use_mmap initial_fill lazy_init prefetch_queue_depth read_ahead skip_cached_images "
    "tensor_init_bytes"
)
_RESIZE_HINTS = "minibatch_size temp_buffer_hint"
_EXTENSIONS = "jpg jpeg png bmp tif tiff pnm ppm pgm pbm jp2 webp flac ogg wav"
DIFFERENCES = {
    **dict.fromkeys(
        ("color_twist", "crop", "crop_mirror_normalize", "hue", "saturation", "slice"),
        Difference("image_type"),
    ),
    **{
        f"decoders.image{kind}": Difference(
            _DECODER_HINTS,
            hidden="min_size",
            old_names=f"image_decoder{kind} experimental.decoders.image{kind}",
        )
        for kind in ("", "_crop", "_random_crop", "_slice")
    },
    **{
        name: Difference(old_names=f"experimental.{name}")
        for name in ("debayer", "equalize", "filter")
    },
    "audio_resample": Difference(
        function=_overriding_rate(fn.audio_resample, "in_rate"),
        old_names="experimental.audio_resample",
    ),
    "bbox_paste": Difference(class_name="BBoxPaste"),
    "bbox_rotate": Difference(wrapper=failing_at_once, class_name="BBoxRotate"),
    "box_encoder": Difference(outputs=2),
    "clahe": Difference("bins"),
    "decoders.audio": Difference(outputs=2, old_names="audio_decoder"),
    "decoders.video": Difference("affine build_index", old_names="experimental.decoders.video"),
    "dl_tensor_python_function": Difference(
        "synchronize_stream",
        defaults={"batch_processing": True},  # DALI documents False, but uses this.
        function=_python.dl_tensor_python_function,
        class_name="DLTensorPythonFunction",
        leading=("function", "num_outputs"),
    ),
    "element_extract": Difference(outputs=lambda given: np.size(given.get("element_map", 0))),
    "experimental.inputs.video": Difference("affine blocking no_copy"),
    "experimental.readers.fits": Difference(
        f"dtypes {_READER_HINTS}",
        outputs=lambda given: np.size(given.get("hdu_indices", 2)),
    ),
    "experimental.readers.video": Difference(
        f"file_list_include_end {_READER_HINTS}",  # The first has no effect in DALI either.
        function=_video.without_broken_files(fn.experimental.readers.video),
        outputs=_video.count_outputs,
    ),
    "external_source": Difference(
        "blocking cuda_stream parallel prefetch_queue_depth use_copy_kernel",
        hidden="shard_id",
        function=_python.external_source,
        leading=("source", "num_outputs"),
    ),
    "gaussian_blur": Difference(function=_filtering_every_axis(fn.gaussian_blur)),
    "io.file.read": Difference("dont_use_mmap use_o_direct"),
    "laplacian": Difference(function=_filtering_every_axis(fn.laplacian)),
    "mel_filter_bank": Difference(
        defaults={"sample_rate": 44100},
        function=_overriding_rate(fn.mel_filter_bank, "sample_rate"),
    ),
    "mfcc": Difference(defaults={"axis": 0}, class_name="MFCC"),
    "nonsilent_region": Difference("reset_interval", outputs=2),
    "noise.shot": Difference(defaults={"factor": 12}),  # DALI documents 20, but uses this.
    "paste": Difference("n_channels"),
    "peek_image_shape": Difference(old_names="experimental.peek_image_shape"),
    "python_function": Difference(
        function=_python.python_function, leading=("function", "num_outputs")
    ),
    "random.coin_flip": Difference(old_names="coin_flip"),
    "random.normal": Difference(old_names="normal_distribution"),
    "random.uniform": Difference(old_names="uniform"),
    "random_bbox_crop": Difference(wrapper=failing_at_once, class_name="RandomBBoxCrop"),
    "random_crop_generator": Difference(outputs=2),
    "random_resized_crop": Difference(_RESIZE_HINTS),
    "readers.coco": Difference(
        _READER_HINTS,
        outputs=lambda given: (
            3
            + 2 * bool(given.get("polygon_masks") or given.get("masks"))
            + bool(given.get("pixelwise_masks"))
            + bool(given.get("image_ids"))
        ),
        renamed={
            "dump_meta_files": "save_preprocessed_annotations",
            "dump_meta_files_path": "save_preprocessed_annotations_dir",
            "meta_files_path": "preprocessed_annotations",
            "save_img_ids": "image_ids",
        },
        old_names="coco_reader",
        class_name="COCO",
    ),
    "readers.file": Difference(
        _READER_HINTS,
        defaults={"file_filters": [f"*.{extension}" for extension in _EXTENSIONS.split()]},
        outputs=2,
        old_names="file_reader",
    ),
    "readers.nemo_asr": Difference(
        f"{_READER_HINTS} normalize_text",
        hidden="sampler",
        outputs=lambda given: (
            1
            + bool(given.get("read_sample_rate", True))
            + bool(given.get("read_text", True))
            + bool(given.get("read_idxs"))
        ),
        old_names="nemo_asr_reader",
    ),
    "readers.numpy": Difference(
        "cache_header_information register_buffers use_o_direct "
        + _READER_HINTS.removeprefix("dont_use_mmap"),
        wrapper=with_region,
        old_names="numpy_reader",
    ),
    "readers.tfrecord": Difference(
        f"{_READER_HINTS} use_o_direct",
        outputs=lambda given: list(x) if isinstance(x := given.get("features"), dict) and x else 1,
        old_names="tfrecord_reader",
        class_name="TFRecord",
    ),
    "readers.webdataset": Difference(
        _READER_HINTS, outputs=lambda given: np.size(given.get("ext", "")) or 1
    ),
    "readers.video": Difference(
        f"additional_decode_surfaces skip_vfr_check {_READER_HINTS}",
        outputs=_video.count_outputs,
        old_names="video_reader",
    ),
    "readers.video_resize": Difference(
        f"additional_decode_surfaces skip_vfr_check {_READER_HINTS} {_RESIZE_HINTS}",
        hidden="sampler",
        function=fn.readers.video,
        wrapper=_video.resized,
        outputs=_video.count_outputs,
        old_names="video_reader_resize",
    ),
    "reductions.rms": Difference(class_name="RMS"),
    "resize": Difference(
        f"image_type {_RESIZE_HINTS}", outputs=lambda given: 2 if given.get("save_attrs") else 1
    ),
    "resize_crop_mirror": Difference(_RESIZE_HINTS, old_names="fast_resize_crop_mirror"),
    "roi_random_crop": Difference(class_name="ROIRandomCrop"),
    "segmentation.random_object_bbox": Difference(
        outputs=count_outputs, class_name="RandomObjectBBox"
    ),
    "segmentation.select_masks": Difference(outputs=2),
    "shapes": Difference(renamed={"type": "dtype"}),
    "ssd_random_crop": Difference(outputs=3, class_name="SSDRandomCrop"),
    "tensor_resize": Difference(_RESIZE_HINTS, old_names="experimental.tensor_resize"),
    "torch_python_function": Difference(
        defaults={"batch_processing": True},
        function=_python.torch_python_function,
        leading=("function", "num_outputs"),
    ),
    "transforms.translation": Difference(old_names="transform_translation"),
}
