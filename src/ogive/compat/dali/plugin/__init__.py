"""Iterators over pipelines, for training loops."""

from ogive.compat.dali._errors import missing_from as _missing_from

__getattr__ = _missing_from("plugin")
