"""`Pipeline`, and the decorators that define one."""

from ogive.compat.dali._values import OperatorConcurrency as OperatorConcurrency
from ogive.compat.dali._values import StreamPolicy as StreamPolicy
from ogive.compat.dali.data_node import DataNode
from ogive.compat.dali.pipeline import experimental
from ogive.compat.dali.pipeline._definition import do_not_convert, pipeline_def
from ogive.compat.dali.pipeline._pipeline import Pipeline

__all__ = ["DataNode", "Pipeline", "do_not_convert", "experimental", "pipeline_def"]
