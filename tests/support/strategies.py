"""Hypothesis strategies that several tests share."""

from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

TWO_COLUMNS = st.sampled_from(["f4", "f8", "i8", "u8", "i4"]).flatmap(
    lambda dtype: hnp.arrays(dtype, st.tuples(st.integers(1, 70), st.just(2)))
)
"""Up to 70 rows of any values."""
CUTS = st.lists(st.integers(0, 70), max_size=4).map(sorted)
"""The places at which to split those rows into batches."""
