from typing import Any


def plan_warp(*_: Any) -> Any:
    raise NotImplementedError
