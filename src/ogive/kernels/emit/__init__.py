"""CPU kernels that are built while the program runs, one for each fused stage.

A stage's kernel depends on its whole chain of operators, dtypes and strides, so it cannot be
written ahead. These modules build it with `kernels.compiler`, in tens of milliseconds.
"""
