"""The memory, shapes and properties of a DALI pipeline's outputs."""

import ctypes
import mmap

import numpy as np
import pytest

from ogive.compat.dali import Pipeline, fn, types
from ogive.compat.dali.tensors import TensorCPU, TensorListCPU

VALUES = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
RAGGED = [VALUES[0, :, ::-1], VALUES[1, :1]]


def run(*outputs, **options):
    pipe = Pipeline(2, 1, None, **options)
    pipe.set_outputs(*outputs)
    return pipe.run()


@pytest.mark.parametrize(
    ("make", "samples"),
    [
        (lambda: TensorCPU(VALUES.T), [VALUES.T]),
        (lambda: TensorCPU(np.float32(7)), [np.float32(7)]),
        (lambda: TensorListCPU(VALUES[::-1]), VALUES[::-1]),
        (lambda: TensorListCPU(RAGGED), RAGGED),
        (lambda: run(fn.copy(fn.external_source(lambda: RAGGED)))[0], RAGGED),
    ],
)
@pytest.mark.parametrize("pointer", [int, np.uint64, ctypes.c_void_p])
def test_access_by_address(make, samples, pointer):
    data, expected = make(), b"".join(x.tobytes() for x in samples)
    shape, buffer = data.shape(), np.full(len(expected) + 2, 255, np.uint8)
    data.copy_to_external(pointer(buffer.ctypes.data + 1))
    assert buffer.tobytes() == b"\xff" + expected + b"\xff"
    assert ctypes.string_at(data.data_ptr(), len(expected)) == expected
    assert (data.data_ptr(), data.shape()) == (data.data_ptr(), shape)


def test_an_empty_tensor_needs_no_destination():
    assert TensorCPU(np.zeros((0, 3))).copy_to_external(ctypes.c_void_p(0)) is None


@pytest.mark.parametrize("pointer", [None, ctypes.c_void_p(), 0, -8, 1 << 70, True, 1.5, VALUES, 8])
def test_what_is_not_a_destination(pointer):
    with pytest.raises(RuntimeError, match="copy_to_external"):
        TensorCPU(VALUES).copy_to_external(pointer)


def test_a_destination_that_is_read_only(tmp_path):
    (tmp_path / "file").write_bytes(bytes(100))
    with open(tmp_path / "file", "rb") as file:
        memory = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    with pytest.raises(RuntimeError, match="not writable"):
        TensorCPU(VALUES).copy_to_external(memory.ctypes.data)


def test_shapes_and_layouts():
    tensor = TensorCPU(np.zeros((1, 2, 1)), "HWC")
    assert (tensor.squeeze(-1), tensor.shape(), tensor.layout()) == (True, [1, 2], "HW")
    assert (tensor.squeeze(1), tensor.squeeze(), tensor.layout()) == (False, True, "W")
    batch = TensorListCPU(RAGGED)
    batch.set_layout("HW")
    tensor.set_layout("C")
    assert [x.get_property("layout") for x in (batch[0], tensor, TensorCPU(1))] == ["HW", "C", None]
    assert np.array(batch.as_reshaped_tensor([4, 4])).tolist() == np.vstack(RAGGED).tolist()
    for wrong in (
        lambda: batch.as_reshaped_tensor([-4, -4]),
        lambda: batch.as_reshaped_tensor([5]),
        lambda: batch.set_layout("HWC"),
        lambda: tensor.squeeze(1),
    ):
        with pytest.raises(RuntimeError):
            wrong()


def test_source_info(tmp_path):
    paths = [str(tmp_path / name) for name in "ab"]
    for name in "ab":
        (tmp_path / name).write_text(name * 3)
    data, labels = fn.readers.file(files=paths)
    *outputs, asked = run(data, data + 1, labels, data.source_info())
    assert [[x.source_info() for x in output] for output in outputs] == [paths, paths, ["", ""]]
    assert [np.array(x).tobytes().decode() for x in asked] == paths


def test_declared_outputs():
    def declared(**options):
        return run(types.Constant(VALUES, layout="HWC"), np.int16(1), **options)

    assert len(declared(output_dtype=types.INT16, output_ndim=[3, 0], output_layout=["HWC", None]))
    for wrong in (
        {"output_dtype": types.FLOAT},
        {"output_ndim": 0},
        {"output_ndim": [3]},
        {"output_layout": ["CHW", None]},
    ):
        with pytest.raises(RuntimeError, match=next(iter(wrong))):
            declared(**wrong)


def test_a_list_takes_the_layout_of_its_tensors():
    plain, turned = (TensorCPU(np.zeros((2, 3)), layout) for layout in ("HW", "WH"))
    batch = TensorListCPU([plain, plain])
    assert batch.layout() == TensorListCPU(batch).layout() == "HW"
    with pytest.raises(RuntimeError, match="the same one"):
        TensorListCPU([plain, turned])
    with pytest.raises(RuntimeError, match="names 3 axes"):
        TensorCPU(np.zeros((2, 3)), "HWC")
    with pytest.raises(RuntimeError, match="not a slice"):
        batch[:1]
