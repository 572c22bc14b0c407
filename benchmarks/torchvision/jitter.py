"""SimCLR's transform from JPEGs to batches, beside torchvision's `DataLoader`.

`python -m benchmarks.torchvision.jitter` prints the CPU time for each image, workers included.
"""

from collections.abc import Iterator
from typing import Any

from benchmarks.timing import Case
from benchmarks.torchvision.loaders import BATCH, case, cpu_times, normalized, photos


def simclr(t: Any) -> Any:
    return t.Compose(
        [
            t.RandomResizedCrop(224),
            t.RandomHorizontalFlip(),
            t.RandomApply([t.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            t.RandomGrayscale(0.2),
            t.GaussianBlur(23),
            *normalized(t),
        ]
    )


def cases() -> Iterator[Case]:
    with photos() as root:
        yield case("SimCLR's jitter, grey and blur", simclr, root)


if __name__ == "__main__":
    with photos(4 * BATCH) as root:
        print(cpu_times(simclr, root))
