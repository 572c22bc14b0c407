"""Record what kaldi-native-fbank and Transformers give for generated clips, for `make test`."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from speech_clips import (
    KEPT_FRAMES,
    RECORDED,
    by_kaldi,
    by_transformers,
    kaldi_examples,
    whisper_examples,
)

if __name__ == "__main__":
    outputs = {name: by_kaldi(x, **options) for name, (x, options) in kaldi_examples().items()}
    for name, (x, options) in whisper_examples().items():
        outputs[name] = by_transformers(x, **options)[:, KEPT_FRAMES]
    np.savez_compressed(RECORDED, **outputs)
