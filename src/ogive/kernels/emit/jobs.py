"""How the kernel of a stage is called, and the kernel that runs a pass's jobs without Python.

A call is a record of int64. It holds the kernel's address, the record's length, the address of the
stage's table, the bytes in a row of that table, and the first and the end row to compute. Then come
two fields for the output and for each origin: a base address, and 1 if that is relative to the
thread's buffer or else 0. A job is the number of its calls, followed by those calls.
"""

from llvmlite import ir

from ogive.core.dtypes import INT64
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, pointer
from ogive.kernels.compiler.values import Value, llvm_type

CALL_FIELDS = 6
"""The fields of a call that come before its base addresses."""


class StageCode(Code):
    """The kernel of a stage. It takes the addresses of a call and of the thread's buffer.

    All stages have this one signature, so that `jobs_kernel` can call any of them.
    """

    def __init__(self, origins: int = 1) -> None:
        super().__init__(2)
        call, buffer = self.arguments
        table, pitch, first, end = (load(call + 8 * i, INT64) for i in range(2, CALL_FIELDS))
        bases = [self.base(self.constant(origin)) for origin in range(-1, origins)]
        self.operands = [table + first * pitch, end - first, buffer, *bases]
        """The address of some table rows, their count, the address of scratch memory, and the base
        addresses of the output and of the first `origins` origins.
        """

    def base(self, origin: Value) -> Value:
        """Return the base address of the origin with this number, or for -1 that of the output."""
        call, buffer = self.arguments
        fields = call + 8 * (CALL_FIELDS + 2) + origin * 16
        return load(fields, INT64) + buffer * load(fields + 8, INT64)


@generated
def jobs_kernel() -> Code:
    """Claim jobs from a queue and run them, or if the queue's address is 0, run only the first.

    A queue holds the number of the next job, the number of jobs, the bytes from one job to the
    next, and the most jobs that one call of this kernel claims.
    """
    code = Code(3)
    first, queue, buffer = code.arguments
    with code.when(queue.eq(0)):
        _run_job(code, first, buffer)
    with code.when(queue.ne(0)):
        jobs, pitch, most = (load(queue + 8 * i, INT64) for i in (1, 2, 3))
        with code.loop(0, most):
            job = _counted(queue)
            with code.when(job >= jobs):
                code.builder.ret_void()
            _run_job(code, first + job * pitch, buffer)
    return code


def _counted(counter: Value) -> Value:
    """Add 1 to an int64 atomically, and return what it was."""
    one = counter.like(1).raw
    return counter.new(counter.builder.atomic_rmw("add", pointer(counter).raw, one, "monotonic"))


def _run_job(code: Code, job: Value, buffer: Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [llvm_type(INT64)] * 2)
    following = code.variable(job + 8)
    with code.loop(0, load(job, INT64)):
        call = following.get()
        kernel = code.builder.inttoptr(load(call, INT64).raw, signature.as_pointer())
        code.builder.call(kernel, [call.raw, buffer.raw])
        following.set(call + load(call + 8, INT64) * 8)
