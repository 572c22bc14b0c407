"""This process's rank and `DataLoader` worker, found without importing torch."""

import sys
from typing import Any


def rank() -> int:
    """Return this process's rank in `torch.distributed`, or 0 if it is in no group."""
    distributed = sys.modules.get("torch.distributed")
    joined = distributed and distributed.is_available() and distributed.is_initialized()
    return int(distributed.get_rank()) if distributed and joined else 0


def loader_worker() -> Any:
    """Return torch's `WorkerInfo` inside a `DataLoader`'s worker, and None elsewhere."""
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()
