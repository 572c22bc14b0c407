"""`Policy`, the sequences of augmentations from which AutoAugment chooses."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ogive.core import checks
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.fn.auto_aug._augmentation import Augmentation
from ogive.fn.auto_aug._bins import bin_count
from ogive.fn.auto_aug._calls import checking

Step: TypeAlias = tuple[Augmentation, float, int | None]


class Policy:
    """The sub-policies from which AutoAugment chooses one for each sample, all equally often.

    Args:
        name: The policy's name, which is only shown.
        num_magnitude_bins: The number of magnitudes into which each `mag_range` is divided.
        sub_policies: Lists of steps. A step is an augmentation, the probability that it is applied,
            and its magnitude bin, which may be None if it has no `mag_range`.

    Examples:
        >>> from ogive.fn.auto_aug.augmentations import invert, rotate
        >>> Policy("small", 11, [[(rotate, 0.5, 3), (invert, 0.1, None)], []])
        Policy('small', 11, [[(rotate, 0.5, 3), (invert, 0.1, None)], []])
    """

    def __init__(
        self, name: str, num_magnitude_bins: int, sub_policies: Sequence[Sequence[Step]]
    ) -> None:
        with checking("Policy"):
            self.name, self.num_magnitude_bins = name, bin_count(num_magnitude_bins)
            steps = [
                [self._checked(step) for step in _listed("a sub-policy", sub_policy)]
                for sub_policy in _listed("sub_policies", sub_policies)
            ]
        # Different augmentations that share a name are told apart by a number before every name.
        used = list(dict.fromkeys(step[0] for sub_policy in steps for step in sub_policy))
        if len({x.name for x in used}) < len(used):
            digits = len(str(len(used) - 1))
            new = {x: x.augmentation(name=f"{i:0{digits}}__{x.name}") for i, x in enumerate(used)}
            steps = [[(new[x], p, m) for x, p, m in sub_policy] for sub_policy in steps]
        self.sub_policies = tuple(map(tuple, steps))

    @property
    def augmentations(self) -> dict[str, Augmentation]:
        """The augmentations that it uses, by name."""
        found = {x.name: x for sub_policy in self.sub_policies for x, _, _ in sub_policy}
        return dict(sorted(found.items()))

    def __repr__(self) -> str:
        lists = (", ".join(f"({x.name}, {p}, {m})" for x, p, m in sub) for sub in self.sub_policies)
        shown = ", ".join(f"[{steps}]" for steps in lists)
        return f"Policy({self.name!r}, {self.num_magnitude_bins}, [{shown}])"

    def _checked(self, step: Any) -> Step:
        if len(_listed("a step", step)) != 3 or not isinstance(step[0], Augmentation):
            raise ArgumentTypeError(
                f"a step must be an augmentation, a probability and a magnitude bin, not {step!r}"
            )
        augmentation, probability, magnitude = step
        if not 0 <= read.number(f"the probability of {augmentation.name}", probability) <= 1:
            raise ArgumentError(
                f"the probability of {augmentation.name} must be from 0 to 1, not {probability}"
            )
        if magnitude is not None or augmentation.mag_range is not None:
            name = f"the magnitude bin of {augmentation.name}"
            magnitude = checks.whole(name, magnitude, 0, self.num_magnitude_bins - 1)
        return augmentation, probability, magnitude


def _listed(name: str, value: Any) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise ArgumentTypeError(f"{name} must be a list or a tuple, not {value!r}")
    return value
