"""Random calls of the operators that take a file's bytes, or describe a sample."""

from io import BytesIO

import numpy as np
from PIL import Image

import ogive as og
from operator_examples import Example, example
from operator_examples.shape import DTYPES, batch, drawn_shapes, pick, some


def as_bytes(save):
    save(file := BytesIO())
    return np.frombuffer(file.getvalue(), np.uint8)


@example("decoders.numpy")
def decode_numpy(rng):
    arguments, common = some(rng, dtype=pick(rng, DTYPES)), pick(rng, DTYPES)

    def file(shape):
        dtype = pick(rng, DTYPES) if arguments else common
        array = rng.uniform(0, 250, shape).astype(dtype)  # DALI needs a GPU for Fortran's order.
        return as_bytes(lambda file: np.save(file, array))

    return Example([og.Batch(list(map(file, drawn_shapes(rng, rng.integers(1, 5)))))], arguments)


@example("peek_image_shape")
def peek_image_shape(rng):
    def file():
        image = Image.new(pick(rng, ["L", "RGB"]), tuple(rng.integers(1, 20, 2).tolist()))
        (exif := Image.Exif())[0x0112] = int(rng.integers(1, 9))
        kind = pick(rng, ["JPEG", "PNG", "PPM"])
        return as_bytes(lambda file: image.save(file, kind, exif=exif))

    arguments = some(
        rng,
        image_type=pick(rng, ["rgb", "bgr", "gray", "ycbcr", "any_data"]),
        dtype=pick(rng, ["int32", "uint64", "float32", "float64"]),
        adjust_orientation=False,
    )
    return Example([og.Batch([file() for _ in range(3)])], arguments)


@example("get_property")
def get_property(rng):
    layout = pick(rng, ["", "HW", "FHWC"])
    data = batch(rng, drawn_shapes(rng, len(layout)), layout=layout)
    return Example([data], {"key": pick(rng, ["layout", "source_info"])})
