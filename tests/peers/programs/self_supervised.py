"""Self-supervised training: two large views and a small one of each image, with its index.

Each function takes the `dali` package, so that it runs on DALI itself and on ogive.
"""

from importlib import import_module

import numpy as np
from PIL import Image

COUNT, BATCH, LARGE, SMALL = 26, 8, 32, 16
VIEWS = ["large0", "large1", "small0"]
MEAN, STD = [120.0, 115.0, 105.0], [60.0, 58.0, 59.0]


def write_images(folder):
    """Write smooth images of several sizes, and return their paths."""
    rng, paths = np.random.default_rng(0), [folder / f"{i:02}.png" for i in range(COUNT)]
    for path in paths:
        coarse = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
        coarse.resize(rng.integers(48, 80, 2).tolist(), Image.BICUBIC).save(path)
    return [str(path) for path in paths]


def view(dali, size, area, solarize, random):
    """Return the chain of operators for one view. Unless `random`, each step is always the same."""
    fn, ops, types = dali.fn, dali.ops, dali.types

    def between(low, high):
        return fn.random.uniform(range=(low, high)) if random else 0.75 * low + 0.25 * high

    def sometimes(probability, changed, original):
        chance = probability if random else float(probability > 0.3)
        chosen = fn.random.coin_flip(probability=chance, dtype=types.BOOL)
        return chosen * changed + (chosen ^ True) * original

    class Jitter(ops.ColorTwist):
        def __call__(self, images):
            factors = {name: between(0.6, 1.4) for name in ("brightness", "contrast", "saturation")}
            return sometimes(0.8, super().__call__(images, hue=between(-36, 36), **factors), images)

    class Grey(ops.ColorSpaceConversion):
        def __init__(self):
            super().__init__(image_type=types.RGB, output_type=types.GRAY)

        def __call__(self, images):
            return sometimes(0.2, fn.cat(*[super().__call__(images)] * 3, axis=2), images)

    class Blur(ops.GaussianBlur):
        def __call__(self, images):
            return sometimes(0.5, super().__call__(images, sigma=between(0.1, 2.0)), images)

    class Solarize(ops.LookupTable):
        def __call__(self, images):
            return sometimes(solarize, super().__call__(images), images)

    class Normalize(ops.CropMirrorNormalize):
        def __call__(self, images):
            return super().__call__(images, mirror=fn.random.coin_flip() if random else 1)

    cubic = {"size": [size, size], "interp_type": types.INTERP_CUBIC}
    folded = [min(value, 255 - value) for value in range(256)]
    return ops.Compose(
        [
            ops.RandomResizedCrop(random_area=area, **cubic) if random else ops.Resize(**cubic),
            Jitter(),
            Grey(),
            Blur(window_size=7),
            Solarize(keys=list(range(256)), values=folded, dtype=types.UINT8),
            Normalize(mean=MEAN, std=STD, output_layout=types.NCHW),
        ]
    )


def pipeline(dali, files, random=True, **options):
    @dali.pipeline_def(batch_size=BATCH, num_threads=2, device_id=None, seed=5)
    def views():
        reader = dali.ops.readers.File(files=files, shuffle_after_epoch=random)
        encoded, indices = reader(name="Reader")
        images = dali.fn.decoders.image(encoded)
        kinds = (LARGE, (0.3, 1), 0), (LARGE, (0.3, 1), 0.4), (SMALL, (0.05, 0.3), 0)
        crops = [view(dali, *kind, random)(images) for kind in kinds]
        return *crops, dali.fn.cast(indices, dtype=dali.types.INT64)

    return views(**options)


def loader(dali, pipe):
    plugin = import_module(f"{dali.__name__}.plugin.pytorch")
    return plugin.DALIGenericIterator(
        pipelines=pipe,
        output_map=[*VIEWS, "index"],
        reader_name="Reader",
        last_batch_policy=plugin.LastBatchPolicy.DROP,
        auto_reset=True,
    )
