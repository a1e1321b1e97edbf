"""Published speech synthesizers, which predict their own lengths, against ONNX Runtime."""

import json
import re
import sys
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import oracle
import pumice
from matching import Variant, assert_match
from programs import ROOT, output_of
from servers import Relay, Server

pytestmark = pytest.mark.full

VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PHONE = Variant("adreno-750", "fp16")
PIPER = {
    "shapes": {"batch_size": 1, "phonemes": pumice.Dim("phonemes", max=64)},
    "max_sizes": 200,
}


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


def in_stages(model: onnx.ModelProto, cuts: list[str]) -> Callable[..., oracle.Arrays]:
    """An oracle for a model that magnifies rounding errors. It also takes Pumice's outputs.

    ONNX Runtime computes each of the cut tensors, but then goes on from Pumice's value of it.
    """
    for node in model.graph.node:
        node.input[:] = [f"{name} given" if name in cuts else name for name in node.input]
    for name in cuts:
        float32 = onnx.TensorProto.FLOAT
        model.graph.input.append(onnx.helper.make_tensor_value_info(f"{name} given", float32, None))
        model.graph.output.append(onnx.helper.make_tensor_value_info(name, float32, None))
    run = oracle.prepare(model)
    return lambda feeds, actual: run(feeds | {f"{name} given": actual[name] for name in cuts})


def test_piper_speaks_two_lengths() -> None:
    """For these words, weights that are off by one last place move ONNX Runtime's own result by
    under a quarter of the tolerance. For others they move it by up to five times the tolerance.
    """
    path = Path(hf_hub_download(VOICES, VOICE))
    model, expect = Variant().load(path, **PIPER), oracle.prepare(path)
    for feeds in map(piper_feeds, ["stop", "nou"]):
        assert_match(model.run(feeds), expect(feeds))


def test_piper_matches_stage_by_stage_in_fp16() -> None:
    """Rounding only the weights to fp16 moves ONNX Runtime's own samples by up to a quarter."""
    path = hf_hub_download(VOICES, VOICE)
    source = onnx.load(path)
    starts = re.compile(r"/Ceil|/flow/flows.7/Slice|/dec/(conv_pre/Conv|ups.*/ConvTranspose)")
    cuts = [node.input[0] for node in source.graph.node if starts.fullmatch(node.name)]
    model = PHONE.load(path, outputs=["output", *cuts], **PIPER)
    expect = in_stages(source, cuts)
    for feeds in map(piper_feeds, ["helou", "nou"]):
        actual = model.run(feeds)
        assert_match(actual, expect(feeds, actual), "fp16")


def test_whisper_understands_the_example(tmp_path: Path, server: Server) -> None:
    """So does Whisper in Pumice, on a remote device, with the same tokens."""
    from scipy.signal import resample_poly
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    output_of(sys.executable, ROOT / "examples" / "speak.py", tmp_path / "speech.wav")
    with wave.open(str(tmp_path / "speech.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        samples = resample_poly(samples, 16000, file.getframerate())

    processor = WhisperProcessor.from_pretrained("openai/whisper-tiny")
    whisper = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    [tokens] = whisper.generate(features, task="transcribe", max_new_tokens=20).tolist()
    text = processor.decode(tokens, skip_special_tokens=True)
    assert re.findall("[a-z]+", text.lower()) == ["the", "weather", "is", "nice", "today"]

    module = pumice.compile_language_model("openai/whisper-tiny", context=32, chunk=8)
    relay, ours, totals = Relay(server), [], []
    with pumice.device(relay.address) as device:
        for piece in pumice.LanguageModel(device.load(module)).generate(features.numpy()):
            ours.append(piece.token)
            totals.append(relay.sent + relay.received)
    assert ours == tokens
    assert 0 < np.diff(totals).max() < 4096


@pytest.mark.parametrize(
    ("file", "variant"),
    [("model", Variant()), ("model", PHONE), ("model_quantized", Variant())],
    ids=str,
)
def test_kokoro_matches_stage_by_stage(file: str, variant: Variant) -> None:
    """It takes the sines of large phases, and the angles of STFT bins that hold only noise.

    The quantized file also rounds each layer's input. In fp16, a duration may round the other way,
    and the error of the pitch adds up in the phases.
    """
    path = hf_hub_download(KOKORO, f"onnx/{file}.onnx")
    source = onnx.load(path)
    cuts = []
    for node in source.graph.node:
        if node.op_type == "DynamicQuantizeLinear" or node.name.endswith("l_sin_gen/Sin"):
            cuts.append(node.input[0])
        elif node.op_type in ("STFT", "Atan"):
            cuts.append(node.output[0])
        elif variant == PHONE and node.name.endswith(("/Round", "f0_upsamp/Resize")):
            cuts.append(node.input[0])
    shapes = {"sequence_length": pumice.Dim("tokens", max=16)}
    model = variant.load(path, shapes=shapes, max_sizes=40, outputs=["waveform", *cuts])

    tokenizer = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_bytes())
    feeds = {
        "input_ids": np.array([[tokenizer["model"]["vocab"][each] for each in "$nou$"]]),
        "style": np.random.default_rng(0).normal(0, 0.02, (1, 256)).astype(np.float32),
        "speed": np.array([3], np.float32),
    }
    actual = model.run(feeds)
    assert actual["waveform"].std() > 0.01
    expected = in_stages(source, cuts)(feeds, actual)
    # Where both parts of a bin are 0, ONNX Runtime's phase is NaN, and PyTorch's is 0.
    [phase] = (name for name in cuts if "Atan" in name)
    assert_match(actual, {**expected, phase: np.nan_to_num(expected[phase])}, variant.precision)
