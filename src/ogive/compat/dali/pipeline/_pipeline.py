"""DALI's `Pipeline`."""

import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

from ogive.compat.dali._errors import Refused, as_dali, missing_from, unsupported
from ogive.compat.dali._reader import EndlessReader
from ogive.compat.dali.data_node import DataNode, _as_node, _as_output
from ogive.compat.dali.pipeline import _checkpoint, _declared
from ogive.compat.dali.tensors import _as_tensor_list, _TensorList
from ogive.compat.dali.types import CPU_ONLY_DEVICE_ID
from ogive.core import checks
from ogive.core.errors import named
from ogive.core.placement import has_gpu
from ogive.fn._external import ExternalSource
from ogive.graph.executor import Graph
from ogive.pipeline.pipeline import Pipeline as _Native

IGNORED = frozenset(
    {"concurrency", "enable_memory_stats", "exec_dynamic", "experimental_exec_dynamic"}
    | {"py_callback_pickler", "py_num_workers", "py_start_method", "stream_policy"}
)
UNSUPPORTED = frozenset({"debug", "enable_conditionals"})
_MISSING = frozenset(
    {"concurrency", "cpu_queue_size", "default_cuda_stream_priority", "deserialize"}
    | {"deserialize_and_build", "enable_memory_stats", "exec_dynamic"}
    | {"exec_separated", "executor_statistics", "external_source_shm_statistics", "gpu_queue_size"}
    | {"input_feed_count", "max_streams", "num_outputs", "output_dtype", "output_ndim"}
    | {"py_num_workers", "py_start_method", "save_graph_to_dot_file", "serialize", "set_affinity"}
    | {"output_stream", "stream_policy"}
)
_entered: ContextVar[tuple["Pipeline", ...]] = ContextVar("entered", default=())


class Pipeline:
    """DALI's `Pipeline`. Define its graph with `pipeline_def`, `set_outputs` or `define_graph`.

    A `seed` that is None or negative is taken from the operating system. `prefetch_queue_depth`
    includes the batch that is being returned. Without `exec_pipelined` or `exec_async`, nothing is
    prefetched and all Python code runs on the caller's thread. Operators that ask for a GPU run on
    `device_id`, or on the current GPU if that is None. With `enable_checkpointing`, the pipeline
    resumes from `checkpoint` if one is given. `run` checks its outputs against `output_dtype`,
    `output_ndim` and `output_layout`. The other options only tune DALI, and are ignored.
    """

    def __init__(
        self,
        batch_size: int | None = None,
        num_threads: int | None = None,
        device_id: int | None = None,
        seed: int | None = None,
        exec_pipelined: bool = True,
        prefetch_queue_depth: int | Mapping[str, int] = 2,
        exec_async: bool = True,
        bytes_per_sample: int = 0,
        set_affinity: bool = False,
        max_streams: int | None = None,
        default_cuda_stream_priority: int | None = None,
        *,
        enable_checkpointing: bool = False,
        checkpoint: bytes | str | None = None,
        **options: Any,
    ) -> None:
        for name in options.keys() - IGNORED - _declared.DECLARING.keys():
            if name not in UNSUPPORTED or not (options[name] is None or options[name] is False):
                raise unsupported(f"the option {name!r} of Pipeline")
        self.batch_size = self.max_batch_size = batch_size
        self.num_threads, self.device_id, self.seed = num_threads, device_id, seed
        self.exec_pipelined, self.exec_async = exec_pipelined, exec_async
        self.prefetch_queue_depth = prefetch_queue_depth
        # Programs subclass this, so the names of its state are mangled.
        self.__outputs: list[DataNode] = []
        self.__sinks: list[DataNode] = []
        self.__native: _Native | None = None
        self.__depth = 1
        self.__set_up = 0
        """How many batches `iter_setup` has prepared that have not been returned."""
        self.__setup_ended = self.__source_ended = False
        self.__scheduled = 0
        self.__options = options
        self.__checkpoints, self.__resume_from = enable_checkpointing, checkpoint
        self.is_restored_from_checkpoint = False
        self._iterator_state: Any = None
        """What an iterator saved in the checkpoint that the pipeline was restored from."""

    @staticmethod
    def current() -> "Pipeline | None":
        """Return the pipeline that is being defined."""
        return next(reversed(_entered.get()), None)

    @staticmethod
    def push_current(pipeline: "Pipeline") -> "Pipeline | None":
        """Make `pipeline` the current one until `pop_current`, and return the one before."""
        previous = Pipeline.current()
        _entered.set((*_entered.get(), pipeline))
        return previous

    @staticmethod
    def pop_current() -> None:
        """Undo the last `push_current`."""
        _entered.set(_entered.get()[:-1])

    def __enter__(self) -> Self:
        Pipeline.push_current(self)
        return self

    def __exit__(self, *_: object) -> None:
        Pipeline.pop_current()

    def define_graph(self) -> Any:
        """Override this to return the outputs."""
        raise Refused("the pipeline has no outputs; call set_outputs, or override define_graph")

    def iter_setup(self) -> None:
        """Override this to call `feed_input` for each batch. StopIteration ends the epoch."""

    def set_outputs(self, *outputs: Any) -> None:
        """Choose what `run` returns: nodes, or constants."""
        for x in outputs:
            if x is None or (isinstance(x, list | tuple) and DataNode in map(type, x)):
                raise Refused(f"each output must be one node or a constant, not {x!r}")
        self.__outputs = [_as_node(x) for x in outputs]

    def add_sink(self, edge: DataNode) -> None:
        """Run the operator that gives `edge`, even if no output depends on it."""
        self.__sinks.append(edge)

    def build(self) -> None:
        """Complete the graph and list the readers' files. Other methods do so when needed."""
        self.__built()

    def __built(self) -> _Native:
        if self.__native is not None:
            return self.__native
        if not self.__outputs:
            with self:
                self.set_outputs(*listed(self.define_graph()))
        self.__declared = _declared.declarations(self.__options, len(self.__outputs))
        depth = self.prefetch_queue_depth
        depth = max(depth.values()) if isinstance(depth, Mapping) else depth
        wants_gpu = any(x._wants_gpu for x in self.__outputs)
        on_gpu = wants_gpu and self.device_id != CPU_ONLY_DEVICE_ID and has_gpu()
        with as_dali(), named("Pipeline"):
            device, number = "cuda" if on_gpu else "cpu", _given(self.device_id)
            if on_gpu and number is not None:
                device += f":{checks.whole('device_id', number, 0)}"
            if self.exec_pipelined and self.exec_async:
                self.__depth = checks.whole("prefetch_queue_depth", depth, 1, 1024)
            outputs = [_as_output(x) if on_gpu else x._node for x in self.__outputs]
            native = _Native(
                Graph(outputs, [x._node._call for x in self.__sinks]),
                batch_size=checks.whole("batch_size", self.max_batch_size, 1),
                seed=_given(self.seed),
                device=device,
                threads=_given(self.num_threads),
                drop_last=True,
                prefetch=self.__depth - 1,
            )
            for reader in _readers(native):
                reader.bind(native.batch_size)
            if self.__resume_from is not None:
                self.__require_checkpoints()
                self._iterator_state = _checkpoint.restore(native, self.__resume_from)
                self.is_restored_from_checkpoint = True
        if wants_gpu and not on_gpu:
            # With stacklevel=1, Python's default filter shows the warning once for all pipelines.
            warnings.warn('ogive runs "gpu" and "mixed" operators on the CPU', stacklevel=1)
        self.__native = native
        return native

    def feed_input(
        self,
        data_node: DataNode | str,
        data: Any,
        layout: str | None = None,
        cuda_stream: Any = None,
        use_copy_kernel: bool = False,
    ) -> None:
        """Queue a copy of a batch for an `external_source`, given as its node or its name."""
        native = self.__built()
        data = data._batch if isinstance(data, _TensorList) else data
        with as_dali(), named("feed_input"):
            if not isinstance(data_node, DataNode):
                native.feed_input(data_node, data, layout or "")
            elif not isinstance(source := data_node._node._call.operator, ExternalSource):
                raise Refused(f"{data_node!r} is not an external_source")
            elif source in native._feeds:  # Otherwise no output depends on it.
                source.feed(data, layout or "")

    def run(self, cuda_stream: Any = None, /, **inputs: Any) -> tuple[_TensorList, ...]:
        """Return the next batch of each output, after feeding `inputs` by name.

        Once a source or `iter_setup` has ended, this raises StopIteration until `reset`.
        """
        native = self.__built()
        self.__scheduled = max(0, self.__scheduled - 1)
        for name, data in inputs.items():
            self.feed_input(name, data)
        while self.__set_up < self.__depth and not (self.__setup_ended or self.__source_ended):
            try:
                self.iter_setup()
                self.__set_up += 1
            except StopIteration:
                self.__setup_ended = True
        if self.__source_ended or not self.__set_up:
            raise StopIteration
        self.__set_up -= 1
        try:
            with as_dali():
                outputs = tuple(map(_as_tensor_list, native.run()))
        except StopIteration:
            self.__source_ended, self.__set_up = True, self.__set_up + 1
            raise
        _declared.check(self.__declared, outputs)
        return outputs

    def reset(self) -> None:
        """Let `run` go on after a source or `iter_setup` has ended. Readers do not start again."""
        native = self.__native
        # An iterator that knows the size resets after the last batch, without asking for another.
        if native and (self.__source_ended or native._prefetcher.has_ended(native._step)):
            passed = native._step.position
            native.reset()
            for reader in _readers(native):
                reader.passed += passed
        self.__setup_ended = self.__source_ended = False

    def checkpoint(self, filename: str | Path | None = None) -> bytes:
        """Return the position after the last batch that was returned, as JSON text.

        A pipeline that is given it as `checkpoint` continues with the same samples and random
        draws. The text is also written to `filename`, if that is given.
        """
        text = self._checkpoint()
        if filename is not None:
            Path(filename).write_bytes(text)
        return text

    def _checkpoint(self, iterator: Mapping[str, Any] | None = None) -> bytes:
        """Return a checkpoint that also holds an iterator's state."""
        native = self.__built()
        with as_dali(), named("checkpoint"):
            self.__require_checkpoints()
            return _checkpoint.saved(native, iterator)

    def __require_checkpoints(self) -> None:
        if not self.__checkpoints:
            raise Refused("checkpoints need a pipeline with enable_checkpointing=True")

    def reader_meta(self, name: str | None = None) -> Any:
        """Return the size and sharding of a named reader, or a dict of those of all."""
        found = {x.label: x.meta() for x in _readers(self.__built()) if x.label}
        if name is not None and name not in found:
            raise Refused(f"no reader has name={name!r}; the named ones are {list(found)}")
        return found if name is None else found[name]

    def epoch_size(self, name: str | None = None) -> Any:
        """Return a named reader's samples over all shards, with padding, or a dict of all."""
        if name is None:
            return {each: self.epoch_size(each) for each in self.reader_meta()}
        return self.reader_meta(name)["epoch_size_padded"]

    def schedule_run(self) -> None:
        """Ask for a batch. The work is left to `share_outputs`."""
        self.__built()
        self.__scheduled += 1

    def empty(self) -> bool:
        """Whether every batch that `schedule_run` asked for has been taken."""
        return not self.__scheduled

    def share_outputs(self) -> tuple[_TensorList, ...]:
        """The same as `run`."""
        return self.run()

    outputs = share_outputs

    def release_outputs(self) -> None:
        """Do nothing, since outputs are never overwritten."""

    def start_py_workers(self) -> None:
        """Do nothing, since sources run on the caller's thread."""

    def enable_api_check(self, enable: bool) -> None:
        """Do nothing, since `run`, `schedule_run` and iterators may be mixed."""

    # Programs that bring an iterator of their own call these private methods of DALI's.
    _prefetch, _run = build, schedule_run
    _share_outputs, _release_outputs = share_outputs, release_outputs

    def _check_api_type_scope(self, kind: Any) -> AbstractContextManager[None]:
        return nullcontext()

    def __getattr__(self, name: str) -> Any:
        if name in _MISSING:
            return missing_from("Pipeline")(name)
        return object.__getattribute__(self, name)


def _given(value: Any) -> Any:
    return None if isinstance(value, int) and value < 0 else value


def listed(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


def _readers(native: _Native) -> list[EndlessReader]:
    return [feed for feed in native._feeds if isinstance(feed, EndlessReader)]
