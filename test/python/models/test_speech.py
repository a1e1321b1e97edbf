"""Published speech synthesizers, which predict their own lengths, against ONNX Runtime."""

import json
import re
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import oracle
import pumice
from matching import Variant, assert_match
from programs import ROOT, output_of

pytestmark = pytest.mark.full

VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"


def piper_feeds(phonemes: str) -> oracle.Arrays:
    """Without noise, so that two engines can be compared."""
    config = json.loads(Path(hf_hub_download(VOICES, VOICE + ".json")).read_bytes())
    table = config["phoneme_id_map"]
    ids = [n for each in "^" + phonemes for n in table[each] + table["_"]] + table["$"]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


@pytest.mark.parametrize("variant", [Variant(), Variant("adreno-750", "fp16")], ids=str)
def test_piper_speaks_two_lengths(variant: Variant) -> None:
    path = Path(hf_hub_download(VOICES, VOICE))
    shapes = {"batch_size": 1, "phonemes": pumice.Dim("phonemes", max=64)}
    model, expect = variant.load(path, shapes=shapes, max_sizes=200), oracle.prepare(path)
    for feeds in map(piper_feeds, ["helou", "nou"]):
        assert_match(model.run(feeds), expect(feeds), variant.precision)


def test_whisper_understands_the_example(tmp_path: Path) -> None:
    from scipy.signal import resample_poly
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    output_of(sys.executable, ROOT / "examples" / "speak.py", tmp_path / "speech.wav")
    with wave.open(str(tmp_path / "speech.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        samples = resample_poly(samples, 16000, file.getframerate())

    processor = WhisperProcessor.from_pretrained("openai/whisper-tiny")
    whisper = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    [text] = processor.batch_decode(
        whisper.generate(features, language="en", max_new_tokens=20), skip_special_tokens=True
    )
    assert re.findall("[a-z]+", text.lower()) == ["the", "weather", "is", "nice", "today"]
