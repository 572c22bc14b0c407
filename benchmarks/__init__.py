"""ogive beside its fastest peers. `python -m benchmarks --help` lists the options."""

import sys
from pathlib import Path

# They time the checkout that holds them, which need not be installed.
sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
