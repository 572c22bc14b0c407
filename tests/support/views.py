"""Arrays with awkward strides, for Hypothesis."""

import numpy as np
from hypothesis import strategies as st
from oracles import noise


@st.composite
def strided(draw, dtypes=("f4", "f8", "u1", "i2"), most=60_000):
    """Draw a view with any order, steps, direction and byte order."""
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 5, 8, 17, 40, 300]), max_size=5))
    while np.prod(shape) > most:
        shape.remove(max(shape))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2])) for _ in shape]
    full = [size * abs(step) for size, step in zip(shape, steps, strict=True)]
    x = np.asarray(noise(draw(st.sampled_from(dtypes)), full, draw(st.integers(0, 9)), "ties"))
    if draw(st.integers(0, 5)) == 0:
        x = x.astype(x.dtype.newbyteorder())
    x = x[(*(slice(None, None, step) for step in steps), ...)]
    return x.transpose(draw(st.permutations(range(len(shape)))))
