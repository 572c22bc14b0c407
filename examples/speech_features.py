"""Measure each mel bin over a folder of speech, then make normalised log-mel features.

    python examples/speech_features.py FOLDER

The files may differ in rate, channels and length. Debian's pocketsphinx-testdata and alsa-utils
have some to try.
"""

import argparse
from pathlib import Path

import ogive as og
from ogive import fn
from ogive.torch import Loader


@og.pipeline_def(batch_size=16, on_error="skip")
def features(paths, stats=None):
    files, _ = fn.readers.file(files=paths, random_shuffle=True)
    audio, _ = fn.decoders.audio(files, sample_rate=16000, downmix=True)
    power = fn.spectrogram(audio, nfft=512, window_length=400, window_step=160)
    mels = fn.to_decibels(fn.mel_filter_bank(power, nfilter=80), reference=1, cutoff_db=-100)
    # Padding comes last, so that it is neither measured nor normalised.
    return mels if stats is None else fn.pad(fn.normalize(mels, stats=stats), axis_names="t")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    found = Path(parser.parse_args().folder).rglob("*")
    paths = sorted(x for x in found if x.suffix.lower() in (".flac", ".mp3", ".ogg", ".wav"))

    stats = og.summarize(features(paths), per="f")
    print(f"{len(paths) - len(stats.skipped)} clips, {stats.count[0]:,} frames")
    print(stats)
    pipeline = features(paths, stats)
    print(pipeline.explain())
    for (batch,) in Loader(pipeline):
        print(f"a batch of shape {tuple(batch.shape)}, from {batch.min():.2f} to {batch.max():.2f}")
