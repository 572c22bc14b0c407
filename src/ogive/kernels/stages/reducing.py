from typing import Any


def plan_reduce(*_: Any) -> Any:
    raise NotImplementedError
