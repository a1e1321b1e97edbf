"""`compile_language_model` on tiny models of each kind, and on a few pretrained ones."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

import oracle
import pumice
from language_models import TOKENS, WORDS, follow, greedy, logits_of, make_network
from matching import open_device
from quantization import weight_bytes
from servers import Server

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MIXED = {
    "head_dim": 16,
    "sliding_window": 4,
    "layer_types": ["sliding_attention", "full_attention"],
}
EXPERTS = {"num_experts_per_tok": 2, "head_dim": 16}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [2.0] * 8}
DECODERS = {
    "gpt2": {},
    "gptj": {"rotary_dim": 8},
    "mistral": {"sliding_window": 4},
    "qwen2": {},
    "qwen3": {"head_dim": 32},
    "gemma2": MIXED | {"attn_logit_softcapping": 1.0, "attn_implementation": "eager"},
    "gemma3_text": MIXED,
    "phi3": {"original_max_position_embeddings": 32, "rope_parameters": LONG_ROPE},
    "qwen3_moe": EXPERTS | {"num_experts": 4, "moe_intermediate_size": 32},
    "gpt_oss": EXPERTS | MIXED | {"num_local_experts": 4},
    "deepseek_v3": {
        **dict.fromkeys(["kv_lora_rank", "q_lora_rank", "qk_nope_head_dim", "v_head_dim"], 16),
        **{"num_key_value_heads": 4, "qk_rope_head_dim": 8, "first_k_dense_replace": 2},
    },
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_multiple_of": 16},
    "qwen3_5_text": {
        **{"head_dim": 16, "layer_types": ["linear_attention", "full_attention"]},
        **{"linear_key_head_dim": 8, "linear_value_head_dim": 8},
        **{"linear_num_key_heads": 2, "linear_num_value_heads": 4},
    },
    "mamba": {"state_size": 8},
}


def load(source: Any, **options: Any) -> pumice.LanguageModel:
    options = {"context": 48, "chunk": 8, "precision": "fp32"} | options
    module = pumice.compile_language_model(source, **options)
    return pumice.LanguageModel(open_device("vulkan").load(module))


@pytest.mark.parametrize(
    "kind", [k if k == "mistral" else pytest.param(k, marks=pytest.mark.full) for k in DECODERS]
)
def test_a_decoder_matches_transformers(kind: str) -> None:
    network = make_network(kind, **DECODERS[kind])
    model = load(network)
    follow(model, network)
    # Going back is beyond a ring's window, a recurrent state and LongRoPE's switch.
    prompt = [*TOKENS[:12], 5]
    assert [p.token for p in model.generate(prompt, max_tokens=3)] == greedy(network, prompt, 3)


@pytest.mark.full
def test_an_int8_cache_is_smaller_and_close() -> None:
    network = make_network("qwen3", head_dim=64, num_hidden_layers=1)
    model = load(network, cache="int8", precision="fp16")
    follow(model, network, tolerance=2e-2)
    halves = 2 * 2 * 48 * 64 * 2
    plan = model._model._module._handle.plans[0]
    sizes = [plan.tensors[number].size for number in plan.states.values()]
    assert sum(sizes) <= 0.55 * halves, sizes


@pytest.mark.full
def test_embeddings_continue_tokens() -> None:
    network = make_network("llama", num_hidden_layers=1)
    model = load(network, embeddings=True)
    model.logits(TOKENS[:3])
    model.logits(network.get_input_embeddings().weight.detach()[TOKENS[3:14]])
    assert oracle.relative_error(model.logits([7]), logits_of(network, [*TOKENS[:14], 7])) < 1e-4


@pytest.mark.full
def test_int4_keeps_a_tied_head_in_8_bits() -> None:
    network = make_network("llama", num_hidden_layers=1, tie_word_embeddings=True).bfloat16()
    module = pumice.compile_language_model(network, context=8, quantize="int4")
    table, layer = len(WORDS) * 64, 64 * (3 * 64 + 3 * 96)
    assert table < weight_bytes(module) < table * 8.25 / 8 + 2 * layer
    assert network.lm_head.weight.dtype == network.dtype != np.float32


@pytest.mark.full
def test_an_adapter_is_merged(tmp_path: Path) -> None:
    import peft
    import transformers

    make_network("llama", num_hidden_layers=1).save_pretrained(tmp_path / "base")
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    plain = logits_of(base, TOKENS[:6])
    settings = peft.LoraConfig(r=4, target_modules=["v_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(base, settings).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    assert oracle.relative_error(logits_of(adapted, TOKENS[:6]), plain) > 1e-2
    follow(load(tmp_path / "adapter"), adapted)


@pytest.mark.parametrize(
    ("kind", "settings", "reason"),
    [
        ("rwkv", {"attention_hidden_size": 64}, "it takes no cache"),
        ("llama", {"is_causal": False}, "it is not causal or keeps state outside its cache"),
    ],
)
def test_a_model_that_cannot_decode_is_refused(kind: str, settings: dict, reason: str) -> None:
    with pytest.raises(pumice.UnsupportedError, match=f"this {kind} model: .*{reason}"):
        load(make_network(kind, **settings))


@pytest.mark.full
def test_t5_keeps_its_encoders_keys_on_the_device() -> None:
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4}
    network = make_network(
        "t5", "AutoModelForSeq2SeqLM", vocab_size=len(WORDS), decoder_start_token_id=0, **sizes
    )
    model = load(network)
    with pytest.raises(pumice.BadInputError, match="the encoder has not run"):
        model.logits([0])
    for source in TOKENS[:13], TOKENS[20:22]:
        model.encode(source)
        follow(model, network, input_ids=[source])
    [piece] = model.generate(source, max_tokens=1)
    assert piece.token == logits_of(network, [0], input_ids=[source]).argmax()


@pytest.mark.full
def test_whisper_gives_the_tokens_of_transformers() -> None:
    import torch
    import transformers

    name = "openai/whisper-tiny"
    seconds = np.arange(32_000) / 16_000
    sound = np.sin(2000 * seconds * (1 + seconds)) * np.sin(9 * seconds)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(sound, sampling_rate=16_000, return_tensors="np").input_features
    network = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype=torch.float32)
    wanted = network.generate(torch.from_numpy(features), task="transcribe", max_new_tokens=6)
    assert [piece.token for piece in load(name).generate(features, max_tokens=6)] == wanted[
        0
    ].tolist()


@pytest.mark.full
@pytest.mark.parametrize("name", ["openai-community/gpt2", SMOL])
def test_a_pretrained_model_gives_the_tokens_of_transformers(name: str) -> None:
    import torch
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    text = "Pumice floats on water because"
    prompt = transformers.AutoTokenizer.from_pretrained(name)(text)["input_ids"]
    model = load(name, context=256, chunk=128)
    tokens = [piece.token for piece in model.generate(text, max_tokens=24, temperature=0)]
    assert tokens == greedy(network, prompt, len(tokens))
    assert len(tokens) > 4


@pytest.mark.full
def test_an_int4_module_for_a_phone_answers_through_a_server(server: Server) -> None:
    def compile_for(target: str) -> pumice.Module:
        return pumice.compile_language_model(SMOL, target, context=256, quantize="int4")

    with server.open() as device:
        phone = pumice.LanguageModel(device.load(compile_for("adreno-750")))
        question = [{"role": "user", "content": "What is the capital of France?"}]
        assert "Paris" in "".join(piece.text for piece in phone.generate(question, max_tokens=12))
        phone.reset()
        cpu = pumice.LanguageModel(open_device("llvm").load(compile_for("llvm")))
        for tokens in TOKENS[:9], [504], [338]:
            error = oracle.mismatch(phone.logits(tokens), cpu.logits(tokens))
            assert error <= oracle.TOLERANCE["fp16"]
