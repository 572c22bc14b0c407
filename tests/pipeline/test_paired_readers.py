"""Two readers whose files do not pair by name get a note."""

import pytest

import ogive as og
from ogive import fn


def build(first, second, **arguments):
    readers = (
        fn.readers.file(files=first.split()),
        fn.readers.file(files=second.split(), **arguments),
    )
    og.Pipeline([files for files, _ in readers], batch_size=2)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("i/a.jpg i/b.JPEG", "m/a.png m/b.png"),
        ("x/ulm_1_left.png y/bonn_2_left.png", "x/ulm_1_ids.png y/bonn_2_ids.png"),
        ("img_01.jpg img_02.jpg", "mask_01.png mask_02.png"),
        ("case1_0000.nii.gz case2_0000.nii.gz", "case1.nii.gz case2.nii.gz"),
        ("1/image.png 2/image.png", "1/mask.png 2/mask.png"),
        ("a.jpg", "b.png"),
    ],
)
def test_files_that_pair(first, second, caplog):
    build(first, second)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("first", "second", "index"),
    [
        ("a.jpg b.jpg c.jpg", "a.png c.png d.png", 1),
        ("0.jpg 1.jpg 10.jpg", "0_mask.png 10_mask.png 1_mask.png", 1),
        ("img_1.jpg img_2.jpg", "img_11.png img_12.png", 0),
        ("1/image.png 2/image.png", "1/mask.png 3/mask.png", 1),
    ],
)
def test_files_that_do_not(first, second, index, caplog):
    build(first, second)
    (message,) = caplog.messages
    assert f"do not pair by name: sample {index} is" in message
    assert first.split()[index] in message
    assert second.split()[index] in message


def test_pairs_in_different_orders(caplog):
    build("a.jpg b.jpg", "a.jpg b.jpg", random_shuffle=True)
    assert not caplog.messages
    build("a.jpg b.jpg", "a.png b.png", random_shuffle=True)
    assert "different orders" in caplog.text
