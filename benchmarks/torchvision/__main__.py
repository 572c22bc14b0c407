"""Time the torchvision programs, and rewrite their section of docs/operator-performance.md."""

import torch
import torchvision

from benchmarks import report
from benchmarks.timing import THREADS, measure
from benchmarks.torchvision import geometry, jitter, loaders, policies

if __name__ == "__main__":  # A DataLoader's workers may import this module.
    torch.set_num_threads(THREADS)
    rows = [
        report.shown(measure(case, 5, 4.0))
        for module in (loaders, policies, jitter, geometry)
        for case in module.cases()
    ]
    peer = f"torchvision {torchvision.__version__} from conda-forge."
    report.write("torchvision", f"{peer}\n\n{report.table(rows)}", report.OPERATORS)
