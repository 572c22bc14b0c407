"""CPU kernels that are generated at run time, one for each fused stage.

A stage's kernel depends on its whole chain of operators, dtypes and strides, so it cannot be
written in advance. These modules build it with `kernels.compiler`, in tens of milliseconds.
"""
