"""The algorithms. Each is a `Plan`: one pass over the data, which may ask for another."""
