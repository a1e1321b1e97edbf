"""examples/generate.py against Transformers, and the decoder of the benchmark."""

import json
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import decode
import oracle
import pumice
import random_llama
from matching import open_device
from programs import ROOT, output_of, run
from random_llama import SMALL
from servers import Relay, Server

sys.path.append(str(ROOT / "examples"))

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Why does pumice float on water?"
# All their logits would not fit in a step's 4 KB.
WORDS = [f"w{number}" for number in range(1500)]
TEMPLATE = "{% for m in messages %}w1 {{ m.content }} w2{% endfor %}"


def save_tiny(kind: str, folder: Path, **settings: Any) -> str:
    """A random model, with a tokenizer of whole words."""
    import tokenizers
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(WORDS),
        hidden_size=64,
        num_attention_heads=4,
        num_hidden_layers=2,
        initializer_range=0.2,
        bos_token_id=None,
        eos_token_id=None,
        pad_token_id=None,
        **settings,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    numbers = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    wrapper = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    wrapper.chat_template = TEMPLATE
    wrapper.save_pretrained(folder)
    return str(folder)


def greedy(name: str, prompt: list[int], count: int) -> list[int]:
    """What Transformers generates, with no token that stops it."""
    import torch
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    )
    network.generation_config = transformers.GenerationConfig(do_sample=False)
    tokens = network.generate(torch.tensor([prompt]), max_new_tokens=count)
    return tokens[0, len(prompt) :].tolist()


def test_the_example_streams_text_and_caches_its_module(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    import generate

    name = save_tiny("gpt2", tmp_path / "gpt2")
    expected = " ".join(WORDS[token] for token in greedy(name, [1, 7, 9, 2], 12))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = ["--precision", "fp32", "--tokens", "12", "--context", "32", "--target", "vulkan"]
    monkeypatch.setattr(sys, "argv", ["generate.py", name, "w7 w9", *options])
    for compiles in (True, False):
        generate.main()
        text, report = capsys.readouterr()
        assert text.strip() == expected
        assert "Answer: 12 tokens" in report
        assert ("Compiling" in report) == compiles

    for prompt, message in [("", "the prompt is empty"), ("w7 " * 40, "more than the context")]:
        monkeypatch.setattr(sys, "argv", ["generate.py", name, prompt, *options])
        with pytest.raises(pumice.BadInputError, match=message):
            generate.main()


@pytest.fixture(scope="module")
def llama(tmp_path_factory: pytest.TempPathFactory) -> tuple[str, pumice.Module]:
    from decoder import best, compile_decoder
    from generate import CHUNK

    folder = tmp_path_factory.mktemp("llama")
    name = save_tiny("llama", folder, num_key_value_heads=2, intermediate_size=96)
    return name, compile_decoder(name, "vulkan", best(5), CHUNK + 20, CHUNK, precision="fp32")


def test_a_long_prompt_goes_in_chunks_until_the_context_is_full(llama: Any) -> None:
    from generate import CHUNK, generate

    name, module = llama
    prompt = np.random.default_rng(0).integers(0, len(WORDS), CHUNK + 7).tolist()
    model = open_device("vulkan").load(module)
    assert list(generate(model, prompt, CHUNK + 20, temperature=0)) == greedy(name, prompt, 14)


def test_a_remote_step_moves_under_4_kb(llama: Any, server: Server) -> None:
    from generate import generate

    name, module = llama
    relay = Relay(server)
    with pumice.device(relay.address) as device:
        tokens = generate(device.load(module), [5, 6, 7], context=20, temperature=0)
        for expected in greedy(name, [5, 6, 7], 8):
            before = relay.sent + relay.received
            assert next(tokens) == expected
            assert 0 < relay.sent + relay.received - before < 4096


def test_a_published_int4_decoder_matches_onnx_runtime(tmp_path: Path) -> None:
    error = decode.check(open_device("llvm"), "llvm", SMALL, tmp_path)
    assert error <= oracle.TOLERANCE["fp16"]


def test_a_layer_takes_seven_dispatches_for_a_token(tmp_path: Path) -> None:
    """A module lists the steps for a token first. Each kind of steps starts with the embedding."""
    target = pumice.Target.from_json((ROOT / "test/lit/Inputs/desktop.json").read_text())

    def count(layers: int) -> int:
        sizes, path = replace(SMALL, layers=layers), tmp_path / f"{layers}.onnx"
        random_llama.write(path, sizes)
        dispatches = random_llama.compile(path, sizes, target)._handle.plans[0].dispatches
        # The lookup has a second dispatch beside it, which checks the token.
        return [dispatch.nodes[0] for dispatch in dispatches].index("embed", 2)

    assert count(3) - count(2) == 7


@pytest.mark.full
def test_the_benchmark_checks_and_times_both_engines(tmp_path: Path) -> None:
    options = ["--size", "small", "--json", tmp_path / "rates.json"]
    printed = output_of(sys.executable, ROOT / "bench" / "decode.py", *options)
    assert "| Pumice int4 |" in printed
    assert "| PyTorch fp16, CPU eager |" in printed
    figures = json.loads((tmp_path / "rates.json").read_text())
    assert figures["error"] <= oracle.TOLERANCE["fp16"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("mistral", {"sliding_window": 4}),
        ("qwen2", {}),
        ("qwen3", {"head_dim": 32}),
        ("gemma2", {"head_dim": 32, "sliding_window": 4, "attn_logit_softcapping": 1.0}),
        ("gemma3_text", {"head_dim": 32, "sliding_window": 4}),
        ("phi3", {}),
    ],
)
def test_other_families_match(kind: str, settings: dict[str, Any], tmp_path: Path) -> None:
    from decoder import best, compile_decoder
    from generate import generate

    name = save_tiny(kind, tmp_path, num_key_value_heads=2, intermediate_size=96, **settings)
    model = open_device("vulkan").load(compile_decoder(name, "vulkan", best(1), 16, 8))
    assert list(generate(model, [3, 4, 5, 6, 7], 16)) == greedy(name, [3, 4, 5, 6, 7], 12)


@pytest.mark.full
def test_a_model_with_other_state_is_refused(tmp_path: Path) -> None:
    result = run(sys.executable, ROOT / "examples" / "generate.py", save_tiny("mamba", tmp_path))
    assert result.returncode == 1
    assert "is a mamba model, whose attention cannot be replaced" in result.stderr


@pytest.mark.full
@pytest.mark.parametrize("name", ["openai-community/gpt2", SMOL])
def test_a_pretrained_model_gives_the_tokens_of_transformers(name: str) -> None:
    from decoder import best, compile_decoder
    from generate import CHUNK, generate, read_prompt

    device, (_, prompt) = open_device("vulkan"), read_prompt(name, PROMPT)
    model = device.load(compile_decoder(name, device.target, best(1), 256, CHUNK, precision="fp32"))
    assert list(islice(generate(model, prompt, 256), 64)) == greedy(name, prompt, 64)


@pytest.mark.full
def test_an_int4_module_for_a_phone_generates_through_a_server(server: Server) -> None:
    from decoder import compile_decoder
    from generate import CHUNK, read_prompt

    def load(device: pumice.Device, target: str) -> pumice.Model:
        options = {"precision": "fp16", "quantize": "int4"}
        module = compile_decoder(SMOL, target, lambda x: {"logits": x}, 256, CHUNK, **options)
        return device.load(module)

    tokenizer, tokens = read_prompt(SMOL, "What is the capital of France?")
    with server.open() as device:
        phone, cpu, answer = load(device, "adreno-750"), load(open_device("llvm"), "llvm"), []
        for _ in range(12):
            feeds = {"input_ids": np.array([tokens])}
            actual, expected = phone.run(feeds), cpu.run(feeds)
            assert oracle.mismatch(actual["logits"], expected["logits"]) <= oracle.TOLERANCE["fp16"]
            tokens = [int(actual["logits"].argmax())]
            answer += tokens
    assert "Paris" in tokenizer.decode(answer)


@pytest.mark.full
def test_a_billion_weights_fit_a_phone() -> None:
    assert output_of(sys.executable, ROOT / "bench" / "decode_adreno.py").count(" ok\n") == 4
