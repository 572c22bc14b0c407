"""DALI's experimental `pipeline_def`. It adds only the option `debug`, which is refused."""

from ogive.compat.dali.pipeline._definition import pipeline_def

__all__ = ["pipeline_def"]
