from typing import Any


def plan_histograms(*_: Any) -> Any:
    raise NotImplementedError
