"""All of `ogive.fn.auto_aug.rand_augment`."""

from ogive.fn.auto_aug import rand_augment as _native

__all__ = list(_native.__all__)
globals().update({name: getattr(_native, name) for name in __all__})
