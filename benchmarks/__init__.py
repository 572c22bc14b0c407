"""ogive beside its fastest peers. `python -m benchmarks --help` lists the options."""
