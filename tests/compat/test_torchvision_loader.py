"""`DataLoader` and `ImageFolder`, against Pillow and torch's own loader."""

import copy
import json
import pickle
import random
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data

from ogive.compat.torchvision import DataLoader, _epoch, datasets
from ogive.compat.torchvision import transforms as T
from ogive.core.errors import ArgumentError, BadFileError, MissingFileError, OgiveError
from ogive.fn import _samplers

CROP = T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ToTensor()])


def write(root, names, size=(12, 16)):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).save(root / name)
    return root


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    names = [f"{'abc'[i % 3]}/{i}.{'jpg' if i % 2 else 'png'}" for i in range(11)]
    return write(tmp_path_factory.mktemp("folder"), names)


def pillow(path):
    return torch.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1) / 255


def plain(root):
    """Return the dataset as a list, made without ogive's decoder or transforms."""
    return [(pillow(path), label) for path, label in datasets.ImageFolder(root).samples]


def same(batches, wanted):
    torch.testing.assert_close(list(batches), list(wanted), rtol=0, atol=1e-7)


def test_files_are_ordered_by_class_then_folder_then_name(tmp_path):
    names = [
        "B/z.png",
        "a/.h.png",
        "a/10.JPG",
        "a/2.bmp",
        "a/s/1.png",
        "a/s-t/0.png",
        "a/s/u/0.png",
    ]
    write(tmp_path, [*names, "a/x.gif", "top.png"])
    folder = datasets.ImageFolder(tmp_path)
    assert folder.samples == [(str(tmp_path / x), int(x[0] == "a")) for x in names]
    assert (folder.classes, folder.class_to_idx) == (["B", "a"], {"B": 0, "a": 1})
    assert (folder.imgs, folder.targets) == (folder.samples, [0] + [1] * 6)
    gifs = {"is_valid_file": lambda path: path.endswith("gif")}
    assert datasets.ImageFolder(tmp_path, **gifs, allow_empty=True).targets == [1]
    with pytest.raises(MissingFileError, match=r"is in B of .*allow_empty"):
        datasets.ImageFolder(tmp_path, **gifs)


def test_pixels_are_pillows_rgb_without_the_exif_rotation(tmp_path):
    picture = Image.open(write(tmp_path, ["a/0.png"]) / "a/0.png")
    (exif := Image.Exif())[0x112] = 6
    picture.save(tmp_path / "a/turned.jpg", exif=exif)
    for name in [
        "L.jpg",
        "CMYK.jpg",
        "P.png",
        "RGBA.png",
        "LA.png",
        "1.png",
        "RGB.bmp",
        "RGB.ppm",
        "L.pgm",
        "RGB.tif",
    ]:
        picture.convert(name.split(".")[0]).save(tmp_path / "a" / name)
    picture.save(tmp_path / "a/lossy.webp")
    folder = datasets.ImageFolder(tmp_path, T.ToTensor())
    same(folder, plain(tmp_path))
    same(DataLoader(folder, 20), data.DataLoader(plain(tmp_path), 20))


@pytest.mark.parametrize(
    "options",
    [
        lambda _: {},
        lambda _: {"batch_size": 4, "shuffle": True, "drop_last": True},
        lambda _: {"batch_size": 4, "shuffle": True, "generator": torch.Generator().manual_seed(3)},
        lambda _: {"batch_size": 3, "sampler": data.WeightedRandomSampler(range(11), 20)},
        lambda x: {"batch_size": 2, "sampler": data.DistributedSampler(x, 3, 1)},
        lambda _: {"batch_sampler": [[3], np.array([0, -1, 0]), torch.tensor([5, 6])]},
        lambda _: {"batch_size": 4, "collate_fn": lambda x: list(zip(*x, strict=True))},
        lambda _: {"batch_size": None},
    ],
)
def test_batches_are_those_of_torchs_loader(root, options):
    def epochs(kind, dataset):
        torch.manual_seed(0)
        loader = kind(dataset, **options(dataset))
        return [len(loader), *loader, *loader]

    folder = datasets.ImageFolder(root, T.ToTensor())
    same(epochs(DataLoader, folder), epochs(data.DataLoader, plain(root)))


def test_subsets_and_concatenations_stay_fused(root, caplog):
    def mixed(first, second):
        part, _ = data.random_split(first, [7, 4], torch.Generator().manual_seed(0))
        return data.Subset(part + second + first, np.arange(28, 0, -2))

    doubled = T.Compose([T.ToTensor(), T.Normalize([0], [0.5])])
    ours = mixed(
        datasets.ImageFolder(root, T.ToTensor()), datasets.ImageFolder(root, doubled, lambda y: -y)
    )
    wanted = mixed(plain(root), [(2 * x, -y) for x, y in plain(root)])
    same(DataLoader(ours, 5, num_workers=2), data.DataLoader(wanted, 5))
    assert not caplog.records


def test_draws_follow_the_seed_alone(root):
    def images(seed=0, batch_size=4, **options):
        torch.manual_seed(seed)
        loader = DataLoader(datasets.ImageFolder(root, CROP), batch_size, **options)
        return torch.cat([x for _ in range(2) for x, _ in loader])

    first = images()
    assert torch.equal(first, images(batch_size=5, num_workers=2, prefetch_factor=1))
    assert not torch.equal(first, images(seed=1))
    assert not torch.equal(first[:11], first[11:])
    assert len(images(sampler=[0] * 8).unique(dim=0)) > 12


def test_a_list_or_dict_of_transforms_decodes_once(root, monkeypatch):
    from ogive.fn import _image_decoder

    calls, decoder = [], _image_decoder.decoder

    def counting(*batch):
        decode_into = decoder(*batch)
        return lambda *sample: calls.append(decode_into(*sample))

    monkeypatch.setattr(_image_decoder, "decoder", counting)
    folder = datasets.ImageFolder(root, {"whole": T.ToTensor(), "crops": [CROP, CROP]})
    [(views, _)] = DataLoader(folder, 11)
    assert len(calls) == 11
    same(views["whole"], [x for x, _ in plain(root)])
    assert not torch.equal(*views["crops"])
    assert [x.shape for x in folder[0][0]["crops"]] == [(3, 8, 8)] * 2


def test_a_users_callable_runs_for_each_sample_with_one_note(root, caplog):
    def sometimes_inverted(picture):
        return picture.point(lambda x: 255 - x) if random.random() < 0.5 else picture

    steps = [sometimes_inverted, T.ToTensor(), T.Lambda(lambda x: {"x": x})]
    loader = DataLoader(datasets.ImageFolder(root, T.Compose(steps)), 11)
    random.seed(0)
    found = [x for _ in range(2) for batch, _ in loader for x in batch["x"]]
    random.seed(0)
    same(found, [1 - x if random.random() < 0.5 else x for x, _ in plain(root) * 2])
    [record] = caplog.records
    assert "sometimes_inverted, <lambda> cannot be fused" in record.message


class WithPaths(datasets.ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], len(self.samples[index][0])


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index][0], 7


class Delegating(Forwarding):
    __getattr__ = lambda self, name: getattr(self.inner, name)  # noqa: E731


class InBatches(datasets.ImageFolder):
    def __getitems__(self, indices):
        return [7] * len(indices)


def test_whole_batches_are_asked_for_as_in_torch(root, monkeypatch):
    for dataset in InBatches(root), data.Subset(InBatches(root), [4, 1]):
        assert next(iter(DataLoader(dataset, 2))).tolist() == [7, 7]
    folder, wanted = datasets.ImageFolder(root, T.ToTensor()), plain(root)
    monkeypatch.setattr(folder, "_transformed", None)  # Indexing would now fail.
    for part in lambda x: x, lambda x: data.Subset(x, [4, 1]):
        same(data.DataLoader(part(folder), 4), data.DataLoader(part(wanted), 4))


@pytest.mark.parametrize("kind", [DataLoader, data.DataLoader])
def test_a_dataset_keeps_its_own_indexing(root, kind):
    folder = datasets.ImageFolder(root, T.ToTensor())
    mirrored = datasets.ImageFolder(root, T.ToTensor(), loader=lambda x: Image.open(x).rotate(180))
    wrappers = Forwarding(folder), Delegating(folder)
    for dataset in folder, mirrored, WithPaths(root, T.ToTensor()), *wrappers:
        for each in dataset, data.Subset(dataset, [4, 1]):
            same(kind(each, 4), data.DataLoader([each[i] for i in range(len(each))], 4))


def test_an_exception_keeps_its_type_and_gains_the_index():
    with pytest.raises(KeyError) as caught:
        list(DataLoader({0: 0, 2: 2}))
    assert caught.value.__notes__ == ["in dataset[1]"]


def mark_the_dataset(_):
    data.get_worker_info().dataset.target_transform = abs


def test_worker_processes_persist_and_see_the_users_dataset(root):
    folder = datasets.ImageFolder(root, T.Compose([T.ToTensor(), torch.clone]), lambda y: None)
    options = {"num_workers": 1, "persistent_workers": True, "worker_init_fn": mark_the_dataset}
    loader = DataLoader(folder, 4, **options)
    next(iter(loader))
    folder.samples = folder.samples[::-1]  # A new worker would see this.
    same(loader, data.DataLoader(plain(root), 4))


@pytest.mark.parametrize("transform", [T.ToTensor(), T.Compose([T.ToTensor(), torch.clone])])
@pytest.mark.parametrize("kind", [datasets.ImageFolder, WithPaths])
def test_a_broken_image_is_named_and_can_be_skipped(tmp_path, transform, kind, caplog):
    folder = kind(write(tmp_path, [f"a/{i}.jpg" for i in range(6)]), transform)
    wanted = [x for x, _ in plain(tmp_path)]
    broken = [tmp_path / f"a/{i}.jpg" for i in (0, 1, 3)]
    broken[0].write_bytes(broken[0].read_bytes()[:-60])
    broken[1].write_bytes(b"")
    broken[2].unlink()
    loop = iter(DataLoader(folder, 2))
    for name in ("[01].jpg", "3.jpg"):
        with pytest.raises(BadFileError, match=name):
            next(loop)
    same(next(loop)[0], wanted[4:])
    loader = DataLoader(folder, 2, on_error="skip")
    for _ in range(2):
        same([x for x, _ in loader], [wanted[2][None], torch.stack(wanted[4:])])
    assert loader.skipped == tuple(map(str, broken))
    assert caplog.text.count("skipped") == 3


@pytest.mark.parametrize("done", range(4))
@pytest.mark.parametrize("generator", [lambda: None, torch.Generator])
def test_resuming_gives_what_would_have_followed(root, done, generator):
    def loader(workers):
        folder = datasets.ImageFolder(root, CROP)
        return DataLoader(folder, 4, True, num_workers=workers, generator=generator())

    loop = iter(first := loader(2))
    list(islice(loop, done))
    state = json.loads(json.dumps(first.state_dict()))
    wanted = [*loop, *first, *first]
    (second := loader(0)).load_state_dict(state)
    assert second.state_dict() == state
    same([*second, *second, *second][: len(wanted)], wanted)


def test_a_state_of_format_1_still_loads():
    stored = Path(__file__).parents[1] / "data" / "dataloader-state-1.json"
    loader = DataLoader(range(10), 4, True, generator=torch.Generator())
    loader.load_state_dict(json.loads(stored.read_text()))
    assert [batch.tolist() for batch in loader] == [[0, 8, 1, 6], [9, 4]]


def test_each_rank_resumes_from_the_first_ranks_state(root, caplog):
    def loader(rank, epoch, ranks=2, seed=0, batch_size=2):
        folder = datasets.ImageFolder(root, CROP)
        sampler = data.DistributedSampler(folder, ranks, rank, seed=seed)
        sampler.set_epoch(epoch)
        torch.manual_seed(0)
        return DataLoader(folder, batch_size, sampler=sampler)

    next(iter(first := loader(0, 5)))
    state, wanted = first.state_dict(), list(loader(1, 5))[1:]
    (second := loader(1, 0)).load_state_dict(state)
    same(second, wanted)
    assert second.sampler.epoch == 0  # As on the first rank, or later epochs would overlap.
    assert not caplog.records
    (reseeded := loader(1, 5, seed=1)).load_state_dict(state)
    assert len(list(reseeded)) == 2
    assert "may repeat each other's samples" in caplog.text
    (resized := loader(1, 5, batch_size=3)).load_state_dict(state)
    with pytest.raises(ArgumentError, match="rank 1 cannot be told"):
        list(resized)
    (later := loader(1, 6)).load_state_dict(state)
    assert len(list(later)) == 3
    with pytest.raises(ArgumentError, match="2 ranks, but this one has 3"):
        loader(0, 5, 3).load_state_dict(state)


class Endless:
    def __len__(self):
        return 3

    def __iter__(self):
        return (i % 3 for i in count())


def test_an_endless_sampler_with_a_length_does_not_hang(monkeypatch, caplog):
    monkeypatch.setattr(_epoch, "_MOST_UNSIZED", 5)
    monkeypatch.setattr(_samplers, "_MOST_UNSIZED", 5)
    loop = iter(loader := DataLoader(range(3), 2, sampler=Endless()))
    next(loop)
    assert loader.state_dict()["epoch"] is None
    assert "no end" in caplog.text
    assert next(loop).tolist() == [2, 0]
    next(iter(loader := DataLoader(range(20), 2)))
    assert len(loader.state_dict()["epoch"]["left"]) == 9
    for batched, wrap in (False, lambda x: x), (True, lambda x: data.BatchSampler(x, 2, False)):
        assert len(_samplers.order_of(wrap(range(20)), 20, batched).indices) == 20
        with pytest.raises(ArgumentError, match="no end"):
            _samplers.order_of(wrap(Endless()), 3, batched)


def test_loops_and_copies_are_independent(root):
    folder = datasets.ImageFolder(root, T.ToTensor())
    loader, wanted = DataLoader(folder, 4, num_workers=1), list(data.DataLoader(plain(root), 4))
    same([(x, next(iter(loader))) for x in loader], [(x, wanted[0]) for x in wanted])
    for twin in copy.deepcopy(loader), pickle.loads(pickle.dumps(loader)):
        same(twin, wanted)
    folder.transform = CROP
    assert next(iter(loader))[0].shape == (4, 3, 8, 8)
    assert len(list(islice(DataLoader(folder, 4, sampler=(i % 11 for i in count())), 5))) == 5
    assert list(DataLoader(data.Subset(folder, []))) == []


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(5))


def test_an_iterable_dataset_runs_as_in_torch(caplog):
    loader = DataLoader(Counting(), 2)
    same([*loader, *loader], list(data.DataLoader(Counting(), 2)) * 2)
    assert len(caplog.records) == 1
    loader.load_state_dict(loader.state_dict())
    assert "starts a whole epoch" in caplog.text


def test_fake_data_keeps_each_image():
    fake = datasets.FakeData(6, (3, 4, 5), 1000, T.ToTensor())
    [(images, labels)] = DataLoader(fake, 6)
    same(zip(images, labels.tolist(), strict=True), fake)
    assert images.shape == (6, 3, 4, 5)
    assert len(set(labels.tolist())) > 3


def test_bad_calls(root, tmp_path):
    folder = datasets.ImageFolder(root, T.ToTensor())
    other = datasets.ImageFolder(write(tmp_path, ["a/0.png"], (5, 5)), folder.transform)
    next(iter(begun := DataLoader(folder)))
    for call, message in [
        (lambda: datasets.ImageFolder(root / "none"), "there is no folder"),
        (lambda: datasets.ImageFolder(root / "a"), "holds no folders"),
        (lambda: datasets.ImageFolder(root, [CROP, 3]), "must be callable, not a int"),
        (lambda: datasets.ImageFolder(root, []), "give at least one"),
        (lambda: DataLoader(folder, on_error="ignore"), "on_error"),
        (lambda: list(DataLoader(datasets.ImageFolder(root))), "end it with ToTensor"),
        (lambda: list(DataLoader(folder + other, 12)), r"0.png gives \(3, 5, 5\)"),
        (lambda: list(DataLoader(folder, sampler=[11])), "no sample 11 in a dataset of 11"),
        (lambda: list(DataLoader(folder, sampler=[0.5])), "whole number, not 0.5"),
        (lambda: list(DataLoader(folder, batch_sampler=[1])), "lists of indices, not 1"),
        (lambda: begun.load_state_dict({}), "not the state of a DataLoader"),
        (lambda: DataLoader(other).load_state_dict(begun.state_dict()), "for 11 samples"),
    ]:
        with pytest.raises(OgiveError, match=message):
            call()
    with pytest.raises(AttributeError, match="has no CIFAR10"):
        datasets.CIFAR10  # noqa: B018
