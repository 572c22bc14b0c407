"""The `python_function` operator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ogive.core import checks
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentTypeError, DataError
from ogive.core.placement import on_this_stream
from ogive.core.samples import as_sample
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._operands import operand
from ogive.fn._users_code import called, for_each_output, split
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import NotYetKnown, current


def _outputs(arguments: Mapping[str, Any]) -> int:
    return checks.whole("num_outputs", arguments.get("num_outputs", 1), 1, 256)


@operator(outputs=_outputs, effects=True)
def python_function(
    *inputs: Data,
    function: Callable[..., Any],
    num_outputs: int = 1,
    batch_processing: bool = False,
    output_layouts: str | Sequence[str] | None = None,
) -> Data:
    """Apply a Python function to each sample.

    The function is called from several threads and in any order, and it may modify its arguments.
    Its exceptions reach the caller, with a note added. Inputs on a GPU are copied to the host for
    it, and it may return arrays or tensors on either device.

    Args:
        *inputs: The inputs, each of which `function` receives as a NumPy array.
        function: Returns one array, or a tuple of `num_outputs` arrays.
        num_outputs: The number of outputs.
        batch_processing: Whether to call `function` once per batch, with lists of arrays as its
            arguments and results.
        output_layouts: The layout of all outputs, or of each. By default they have none.

    Examples:
        >>> python_function([3, 1, 2], function=sorted)
        array([1, 2, 3])
    """
    if not callable(function):
        raise ArgumentTypeError(f"function must be callable, not a {type(function).__name__}")
    count, run = _outputs({"num_outputs": num_outputs}), current()
    layouts = for_each_output("output_layouts", output_layouts, count)
    at_once = read.switch("batch_processing", batch_processing)
    if not run.size:
        raise NotYetKnown
    given = [list(operand(x, on_host=True).batch(fresh=True)) for x in inputs]
    if at_once:
        outputs = split(called("python_function", function, *given), count, "function")
    else:

        def work(i: int) -> Sequence[Any]:
            result = called(f"python_function, {run.sample(i)}", function, *(x[i] for x in given))
            name = f"the result for {run.sample(i)}"
            return [as_sample(x, name) for x in split(result, count, "function")]

        outputs = list(zip(*run.each(on_this_stream(run.gpu or run.place, work)), strict=True))
    batches = [Batch(*pair) for pair in zip(outputs, layouts, strict=True)]
    for batch in batches:
        if len(batch) != run.size:
            raise DataError(f"function returned {len(batch)} samples for a batch of {run.size}")
    run.passes.append(["python: python_function"])
    return [Lazy.of(batch) for batch in batches]
