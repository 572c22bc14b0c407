from typing import Any


def plan_filter(*_: Any) -> Any:
    raise NotImplementedError
