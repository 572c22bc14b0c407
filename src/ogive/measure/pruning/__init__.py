"""Pruning by global magnitude, for tensors in memory and for checkpoints alike.

`choice` says which tensors take part, `rule` what each piece of them loses, and `cuts` removes it.
`omitted` tells of the weights that the default passes over.
"""
