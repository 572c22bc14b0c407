"""Graphs of operators, and the execution of a batch in a few fused stages.

An operator takes `Lazy` values and returns another, without touching any data. A `Lazy` is an
expression for a whole batch. A `Stage` is one kernel that writes such an expression to memory, and
it runs only when its values are needed. A "pass" is a group of stages that run together, a few
samples at a time. An eager call works the same way, with a single operator.
"""
