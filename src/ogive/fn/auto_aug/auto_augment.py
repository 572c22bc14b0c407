"""AutoAugment (Cubuk et al., https://arxiv.org/abs/1805.09501).

Each sample gets one sub-policy of a policy, whose steps are each applied with their probability.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn.auto_aug import _published, _rounds, _suites
from ogive.fn.auto_aug import augmentations as a
from ogive.fn.auto_aug._augmentation import Augmentation
from ogive.fn.auto_aug._calls import checking
from ogive.fn.auto_aug._policy import Policy, Step
from ogive.fn.auto_aug._suites import Limit

__all__ = [
    "Policy",
    "apply_auto_augment",
    "auto_augment",
    "auto_augment_image_net",
    "get_image_net_policy",
    "get_reduced_cifar10_policy",
    "get_reduced_image_net_policy",
    "get_svhn_policy",
]

_POLICIES = {
    "image_net": ("ImageNetPolicy", _published.IMAGE_NET),
    "reduced_image_net": ("ReducedImageNetPolicy", _published.REDUCED_IMAGE_NET),
    "svhn": ("SvhnPolicy", _published.SVHN),
    "reduced_cifar10": ("ReducedCifar10Policy", _published.REDUCED_CIFAR10),
}


def auto_augment(
    data: Data,
    policy_name: str = "image_net",
    shape: PerSample | None = None,
    fill_value: int | None = 128,
    interp_type: str | None = None,
    max_translate_abs: Limit = None,
    max_translate_rel: Limit = None,
    seed: int | None = None,
) -> Data:
    """Apply one of the published policies.

    Args:
        data: uint8 images (HWC) or videos (FHWC).
        policy_name: "image_net", "reduced_image_net", "svhn" or "reduced_cifar10".
        shape: A height and a width. If it is given, translations are fractions of it.
        fill_value: The value of pixels that come from outside the image. None repeats the edge.
        interp_type: "linear", which is the default, or "nn".
        max_translate_abs: The translation at the last bin in pixels, without `shape`. It is one
            number, or one for the height and one for the width. The default is 250.
        max_translate_rel: The same as a fraction of `shape`. The default is 1.
        seed: The seed of the choices, instead of the pipeline's.

    Examples:
        >>> auto_augment(np.zeros((32, 32, 3), np.uint8), "reduced_cifar10", shape=[32, 32]).shape
        (32, 32, 3)
    """
    with checking("auto_augment"):
        name = read.choice("policy_name", policy_name, list(_POLICIES))
    policy = _policy(name, shape is not None, max_translate_abs, max_translate_rel)
    options = _suites.geometry(list(policy.augmentations.values()), shape, fill_value, interp_type)
    return apply_auto_augment(policy, data, seed, **options)


def auto_augment_image_net(
    data: Data,
    shape: PerSample | None = None,
    fill_value: int | None = 128,
    interp_type: str | None = None,
    max_translate_abs: Limit = None,
    max_translate_rel: Limit = None,
    seed: int | None = None,
) -> Data:
    """Apply the ImageNet policy. See `auto_augment` for the arguments."""
    limits = max_translate_abs, max_translate_rel
    return auto_augment(data, "image_net", shape, fill_value, interp_type, *limits, seed)


def apply_auto_augment(policy: Policy, data: Data, seed: int | None = None, **kwargs: Any) -> Data:
    """Apply any `policy`. Each augmentation gets those of `kwargs` that its function names."""
    with checking("auto_augment"):
        if not isinstance(policy, Policy):
            raise ArgumentTypeError(f"the policy comes first and must be a Policy, not {policy!r}")
        if not policy.sub_policies:
            raise ArgumentError(f"the policy {policy.name} is empty; give it a sub-policy")
        used, count = [a.identity, *policy.augmentations.values()], policy.num_magnitude_bins
        choices = _rounds.Choices(used, count, range(count), kwargs, seed)
    rounds = max(map(len, policy.sub_policies))
    # A step that is skipped, or that a short sub-policy lacks, becomes choice 0, the identity.
    steps = np.zeros((len(policy.sub_policies), rounds), np.int64)
    probabilities = np.zeros(steps.shape)
    for i, sub_policy in enumerate(policy.sub_policies):
        for j, (augmentation, probability, magnitude) in enumerate(sub_policy):
            steps[i, j] = choices.number(augmentation, magnitude or 0)
            probabilities[i, j] = probability
    return choices.applied(data, partial(_chosen, steps, probabilities), 1 + 2 * rounds, rounds)


def _chosen(steps: Array, probabilities: Array, draws: Array) -> Array:
    """Use a sample's first draw for its sub-policy, and two more for each step and its sign."""
    rows = (draws[:, 0] * len(steps)).astype(np.intp)
    return np.where(draws[:, 1::2] < probabilities[rows], steps[rows] + (draws[:, 2::2] < 0.5), 0)


def get_image_net_policy(
    use_shape: bool = False, max_translate_abs: Limit = None, max_translate_rel: Limit = None
) -> Policy:
    """Return the policy for ImageNet.

    With `use_shape`, the translations need the argument `shape`. See `auto_augment` for the limits.
    """
    return _policy("image_net", use_shape, max_translate_abs, max_translate_rel)


def get_reduced_cifar10_policy(
    use_shape: bool = False, max_translate_abs: Limit = None, max_translate_rel: Limit = None
) -> Policy:
    """Return the policy found on a part of CIFAR-10. See `get_image_net_policy` for arguments."""
    return _policy("reduced_cifar10", use_shape, max_translate_abs, max_translate_rel)


def get_svhn_policy(
    use_shape: bool = False, max_translate_abs: Limit = None, max_translate_rel: Limit = None
) -> Policy:
    """Return the policy for SVHN. See `get_image_net_policy` for the arguments."""
    return _policy("svhn", use_shape, max_translate_abs, max_translate_rel)


def get_reduced_image_net_policy() -> Policy:
    """Return the policy found on a part of ImageNet. It has no translations."""
    return _policy("reduced_image_net", False, None, None)


def _policy(name: str, use_shape: bool, pixels: Limit, fraction: Limit) -> Policy:
    with checking("auto_augment"):
        moves = _suites.translations(use_shape, pixels, fraction, 250, 1)
    title, text = _POLICIES[name]
    return Policy(title, 11, _parsed(text, moves))


@lru_cache(16)
def _parsed(text: str, moves: Sequence[Augmentation]) -> list[list[Step]]:
    changed = {x.name: x for x in (*moves, *_suites.ORIGINAL_RANGES)}

    def step(name: str, probability: str, magnitude: str = "") -> Step:
        augmentation = changed.get(name) or getattr(a, name)
        return augmentation, float(probability), int(magnitude) if magnitude else None

    return [[step(*words.split()) for words in line.split(",")] for line in text.split(";")]
