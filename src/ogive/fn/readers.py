"""Sources that read a dataset."""

from ogive.fn._coco_reader import coco
from ogive.fn._dataset_reader import dataset
from ogive.fn._file_reader import file
from ogive.fn._nemo_reader import nemo_asr
from ogive.fn._numpy_reader import numpy
from ogive.fn._parquet_reader import parquet
from ogive.fn._tfrecord_reader import tfrecord
from ogive.fn._video_reader import video
from ogive.fn._webdataset_reader import webdataset

__all__ = [
    "coco",
    "dataset",
    "file",
    "nemo_asr",
    "numpy",
    "parquet",
    "tfrecord",
    "video",
    "webdataset",
]
