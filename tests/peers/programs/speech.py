"""Speech recognition, from audio files or a manifest to normalised log-mel features.

Each function takes the package `dali`, which is either NVIDIA's or `ogive.compat.dali`.
"""

import json
import math
from importlib import import_module

import numpy as np
import soundfile

RATE, CLIPS, FILTERS, ALIGN = 16000, 10, 64, 16


def generate(folder):
    """Write clips of noise between silences, a list of them, and a manifest."""
    rng, listed, manifest = np.random.default_rng(0), [], []
    for number in range(CLIPS):
        sound = rng.normal(0, 0.1, rng.integers(RATE // 2, RATE))
        clip = np.pad(sound * np.linspace(0.2, 1, len(sound)), rng.integers(3000, 5000, 2))
        path = folder / f"{number}.{'flac' if number % 3 else 'wav'}"
        soundfile.write(path, clip, RATE, "PCM_16")
        listed.append(f"{path.name} {number}\n")
        entry = {"audio_filepath": str(path), "duration": len(clip) / RATE, "text": f"no {number}"}
        manifest.append(json.dumps(entry) + "\n")
    (folder / "list.txt").write_text("".join(listed))
    (folder / "manifest.json").write_text("".join(manifest))


def loader(dali, folder, kind, training):
    """Return an iterator whose batches have "features", "numbers" and "shapes"."""
    ops, types = import_module(f"{dali.__name__}.ops"), dali.types
    pytorch = import_module(f"{dali.__name__}.plugin.pytorch")

    class Features(dali.pipeline.Pipeline):
        def __init__(self):
            super().__init__(4, 2, None, seed=3)
            self.speed = ops.Uniform(range=[0.85 * RATE, 1.15 * RATE])
            self.masks = ops.ExternalSource(source=self.draw_masks, num_outputs=2, cycle=True)
            self.rng = np.random.default_rng(1)
            self.steps = [
                ops.PreemphasisFilter(preemph_coeff=0.97),
                ops.Spectrogram(nfft=512, window_length=0.02 * RATE, window_step=0.01 * RATE),
                ops.MelFilterBank(sample_rate=RATE, nfilter=FILTERS, normalize=True),
                ops.ToDecibels(multiplier=np.log(10), reference=1.0, cutoff_db=math.log(1e-20)),
            ]

        def draw_masks(self):
            """Yield a band of frequencies for each sample."""
            starts = self.rng.random((self.batch_size, 2), np.float32) * np.float32([0.9, 0])
            yield starts, np.tile(np.float32([6, 1e5]), (self.batch_size, 1))

        def audio(self):
            order = {"shuffle_after_epoch": training, "name": "Reader", "pad_last_batch": True}
            if kind == "manifest":
                audio, numbers = dali.fn.readers.nemo_asr(
                    manifest_filepaths=[f"{folder}/manifest.json"],
                    read_sample_rate=False,
                    read_text=False,
                    read_idxs=True,
                    **order,
                )
                if training:
                    audio = dali.fn.audio_resample(audio, in_rate=RATE, out_rate=self.speed())
                return audio, numbers
            name = order.pop("name")
            read = ops.FileReader(file_root=str(folder), file_list=f"{folder}/list.txt", **order)
            files, numbers = read(name=name)
            if training:
                decode = ops.AudioDecoder(sample_rate=None, dtype=types.FLOAT, downmix=True)
                return decode(files, sample_rate=self.speed())[0], numbers
            return ops.AudioDecoder(sample_rate=RATE, downmix=True)(files)[0], numbers

        def define_graph(self):
            x, numbers = self.audio()
            # At -60 dB, the rounding in DALI's running sum can pass for sound.
            loud = ops.NonsilentRegion(cutoff_db=-35)
            region = map(ops.Cast(dtype=types.FLOAT), loud(x))
            x = ops.Slice(normalized_anchor=False, normalized_shape=False, axes=[0])(x, *region)
            if training:
                x = x + ops.NormalDistribution()(x) * 1e-5
            for step in self.steps:
                x = step(x)
            shapes = ops.Shapes()(x)
            x = ops.Pad(axes=[1], fill_value=0, align=ALIGN)(ops.Normalize(axes=[1])(x))
            if training:
                starts, sizes = self.masks()
                erase = ops.Erase(axes=[0, 1], fill_value=0, normalized_anchor=True)
                x = erase(x, anchor=starts, shape=sizes)
            return x, numbers, shapes

    return pytorch.DALIGenericIterator(
        [Features()],
        ["features", "numbers", "shapes"],
        reader_name="Reader",
        dynamic_shape=True,
        auto_reset=True,
        last_batch_policy=import_module(
            f"{dali.__name__}.plugin.base_iterator"
        ).LastBatchPolicy.PARTIAL,
    )
