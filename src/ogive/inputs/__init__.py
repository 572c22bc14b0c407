"""From the `data` of a call to a `Source`, which gives the values in blocks."""
