"""How the kernel of a stage is called, and the kernel that runs a pass's jobs without Python.

A call is a record of int64. It holds the kernel's address, the record's length, the address of the
stage's table, the bytes in a row of that table, and the first and the end row to compute. Then come
two fields for the output and for each origin: a base address, and 1 if that is relative to the
thread's buffer or else 0. A job is the number of its calls, followed by those calls.
"""

from ogive.core.dtypes import INT64
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import increment, load
from ogive.kernels.compiler.values import Value
from ogive.kernels.cpu.jobs import emit_job

CALL_FIELDS = 6
"""The fields of a call that come before its base addresses."""


class StageCode(Code):
    """The kernel of a stage. It takes the addresses of a call and of the thread's buffer.

    All stages have this one signature, so that one loop can call any of them.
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
def claiming_kernel() -> Code:
    """Claim jobs from a queue and run them, given its address and that of the thread's buffer.

    A queue holds the number of the next job, the number of jobs, the address of the first, the
    bytes from one to the next, and the most jobs that one call of this kernel claims.
    """
    code = Code(2)
    queue, buffer = code.arguments
    jobs, first, pitch, most = (load(queue + 8 * i, INT64) for i in range(1, 5))
    with code.loop(0, most):
        job = increment(queue)
        with code.when(job >= jobs):
            code.builder.ret_void()
        emit_job(code, first + job * pitch, buffer)
    return code
