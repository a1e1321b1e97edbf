"""Speaks a sentence into a WAV file with a voice of Piper, as it is published.

usage: python speak.py OUTPUT.wav [PHONEMES]

The voice reads phonemes. For a sentence of your own, give "$(espeak-ng -q --ipa 'Good morning')".
"""

import json
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import pumice

VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# The weather is nice today.
SENTENCE = "ðə wˈɛðɚɹ ɪz nˈaɪs tədˈeɪ."  # noqa: RUF001


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    config = json.loads(Path(hf_hub_download(VOICES, VOICE + ".json")).read_bytes())
    table, settings = config["phoneme_id_map"], config["inference"]
    # The voice expects a start, an end, and a blank after each phoneme.
    phonemes = " ".join((sys.argv[2] if sys.argv[2:] else SENTENCE).split())
    ids = [n for each in "^" + phonemes if each in table for n in table[each] + table["_"]]
    ids += table["$"]

    # The model predicts its own number of frames, of 256 samples each. 2,000 last for 23 seconds.
    device = pumice.device("vulkan")
    module = pumice.compile(
        hf_hub_download(VOICES, VOICE),
        device.target,
        shapes={"batch_size": 1, "phonemes": pumice.Dim("phonemes", max=512)},
        max_sizes=2000,
    )
    scales = [settings[name] for name in ("noise_scale", "length_scale", "noise_w")]
    feeds = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array(scales, np.float32),
    }
    samples = device.load(module).run(feeds)["output"].ravel()

    rate = config["audio"]["sample_rate"]
    with wave.open(sys.argv[1], "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    print(f"Wrote {len(samples) / rate:.1f} seconds of speech to {sys.argv[1]}")


if __name__ == "__main__":
    main()
