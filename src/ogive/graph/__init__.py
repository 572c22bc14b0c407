"""Graphs of operators, and how a batch runs through them in a few fused stages.

An operator turns `Lazy` values into another, for a whole batch at once, and touches no data. A
`Stage` runs when its values are needed. An eager call is the same with one operator.
"""
