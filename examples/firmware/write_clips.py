"""Write the features of a folder's NAME_1000ms.wav clips as C.

They come from NAME_features.npy if that is there, and else from TensorFlow's audio front end.
"""

import argparse
import wave
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NAMES = ["yes", "no", "silence", "noise"]
# The model was trained on the front end's output over 25.6, which runs from 0 to 26.
FULL_SCALE = round(25.6 * 26)


def compute_features(path: Path) -> NDArray[Any]:
    import tensorflow as tf
    from tensorflow.lite.experimental.microfrontend.python.ops import audio_microfrontend_op

    with wave.open(str(path)) as clip:
        samples = np.frombuffer(clip.readframes(clip.getnframes()), "<i2")
    bands = audio_microfrontend_op.audio_microfrontend(
        tf.constant(samples), sample_rate=16000, window_size=30, window_step=20, num_channels=40
    )
    levels = (256 * bands.numpy().astype(int) + FULL_SCALE // 2) // FULL_SCALE
    return np.asarray(np.minimum(levels, 255) - 128)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    rows = []
    for name in NAMES:
        stored = arguments.folder / f"{name}_features.npy"
        clip = arguments.folder / f"{name}_1000ms.wav"
        features = np.load(stored) if stored.exists() else compute_features(clip)
        rows.append(f'    {{"{clip.name}", {{{", ".join(map(str, features.flat))}}}}},\n')
    table = "".join(rows)
    arguments.output.write_text(
        f'#include "clips.h"\n\nconst Clip clips[] = {{\n{table}    {{0}}}};\n'
    )


if __name__ == "__main__":
    main()
