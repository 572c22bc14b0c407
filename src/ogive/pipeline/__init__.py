"""Epochs, prefetching and checkpoints of a graph."""
