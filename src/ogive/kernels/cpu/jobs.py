"""Running one job of a pass, in the form that `emit.jobs` describes."""

from llvmlite import ir

from ogive.core.dtypes import INT64
from ogive.kernels.compiler.arithmetic import as_int
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.function import current
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.memory import load
from ogive.kernels.compiler.roles import primitive
from ogive.kernels.compiler.values import Value, llvm_type


def emit_job(code: Code, job: Value, buffer: Value) -> None:
    """Emit the loop that makes the calls of a job."""
    signature = ir.FunctionType(ir.VoidType(), [llvm_type(INT64)] * 2)
    following = code.variable(job + 8)
    with code.loop(0, load(job, INT64)):
        call = following.get()
        kernel = code.builder.inttoptr(load(call, INT64).raw, signature.as_pointer())
        code.builder.call(kernel, [call.raw, buffer.raw])
        following.set(call + load(call + 8, INT64) * 8)


@primitive
def _run(job: int, buffer: int) -> None:
    emit_job(current().code, as_int(job), as_int(buffer))


@compiled_with(Passes.UNROLL)
def run_job(job: int, buffer: int) -> None:
    """Run a job, given its address and that of the thread's buffer.

    This is a fixed kernel because it is called right after a decoder has emptied the cache, and
    entering it then takes a fraction of the time that ctypes needs for a generated one.
    """
    _run(job, buffer)
