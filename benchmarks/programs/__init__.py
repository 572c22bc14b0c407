"""Whole programs beside DALI, from files to training batches."""
