"""GGUF files, against the weights that the gguf package dequantizes."""

import itertools
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind

import pumice
from graphs import parse
from language_models import WORDS, follow, make_network
from matching import COVERING, Variant, assert_match, open_device
from pumice._frontends.gguf.blocks import FORMATS, add_blocks
from pumice._frontends.gguf.tokenizer import describe_text
from pumice._frontends.onnx.lending import LendingModel
from pumice._language.text import Text
from quantization import weight_bytes

# Where each block has its float16 factors.
HALVES = dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (0, 2)) | {"Q6_K": (208,)}


def random_blocks(kind: str, rows: int, length: int) -> np.ndarray:
    """Any bytes are valid codes. The factors make weights of about 0.1."""
    random = np.random.default_rng(rows + length)
    count, size = gguf.GGML_QUANT_SIZES[Kind[kind]]
    blocks = random.integers(0, 256, (rows * length // count, size), np.uint8)
    factors = random.uniform(0.5, 1, (len(blocks), 1))
    for _ in range(2):
        for start in HALVES.get(kind, (0,)):
            blocks[:, start : start + 2] = factors.astype(np.float16).view(np.uint8)
        factors *= 0.1 / gguf.dequantize(blocks, Kind[kind]).std()
    return blocks.reshape(rows, -1)


@pytest.mark.parametrize(
    ("kind", "variant"), list(zip(FORMATS, itertools.cycle(COVERING))), ids=str
)
def test_blocks_stay_packed_and_lose_nothing(kind: str, variant: Variant) -> None:
    data = random_blocks(kind, 24, 512)
    floats = gguf.dequantize(data, Kind[kind])
    model = LendingModel(
        parse("""main(float[1, 512] a, float[9, 512] b, int64[2] ids)
                     => (float[1, 24] y, float[9, 24] z, float[2, 512] rows) {
            t = Transpose(w) y = MatMul(a, t) z = MatMul(b, t) rows = Gather(w, ids)
        }""")
    )
    add_blocks(model, kind, data)
    model.proto.graph.node[-1].output[0] = "w"
    b = np.random.default_rng(0).normal(size=(9, 512)).astype(np.float32)
    feeds = {"a": b[:1], "b": b, "ids": np.array([23, 4])}
    wanted = {"y": b[:1] @ floats.T, "z": b @ floats.T, "rows": floats[[23, 4]]}

    loaded = variant.load(model)
    assert_match(loaded.run(feeds), wanted, variant.precision)
    assert weight_bytes(loaded._module) <= 1.1 * data.size
    np.testing.assert_array_equal(Variant("llvm").load(model).run(feeds)["rows"], wanted["rows"])


@pytest.mark.parametrize("kind", FORMATS)
def test_the_compiler_evaluates_a_small_tensor_itself(kind: str) -> None:
    data, model = random_blocks(kind, 2, 512), LendingModel(parse("main() => (float[2, 512] w) {}"))
    add_blocks(model, kind, data)
    model.proto.graph.node[-1].output[0] = "w"
    rows = Variant("llvm").load(model).run({})["w"]
    np.testing.assert_array_equal(rows, gguf.dequantize(data, Kind[kind]))


LAYER = {
    "attn_q": ("self_attn.q_proj", "Q4_K"),
    "attn_k": ("self_attn.k_proj", "Q5_0"),
    "attn_v": ("self_attn.v_proj", "Q6_K"),
    "attn_output": ("self_attn.o_proj", "BF16"),
    "ffn_gate": ("mlp.gate_proj", "Q5_K"),
    "ffn_up": ("mlp.up_proj", "Q5_K"),
    "ffn_down": ("mlp.down_proj", "F16"),
    "attn_norm": ("input_layernorm", "F32"),
    "ffn_norm": ("post_attention_layernorm", "F32"),
}
TENSORS = {f"blk.0.{name}": (f"model.layers.0.{own}", kind) for name, (own, kind) in LAYER.items()}
TENSORS |= {"token_embd": ("model.embed_tokens", "Q8_0"), "output_norm": ("model.norm", "F32")}


def write_llama(path: Path, tensors: dict = TENSORS) -> Any:
    """Returns the network that the file stands for."""
    import torch

    sizes = {"hidden_size": 256, "num_hidden_layers": 1, "initializer_range": 0.05}
    network = make_network("llama", **sizes, tie_word_embeddings=True)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(64)
    writer.add_embedding_length(256)
    writer.add_feed_forward_length(96)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_rope_dimension_count(64)
    writer.add_layer_norm_rms_eps(network.config.rms_norm_eps)
    writer.add_vocab_size(len(WORDS))
    divisors = np.linspace(1, 4, 32, dtype=np.float32)
    writer.add_tensor("rope_freqs.weight", divisors)
    network.model.rotary_emb.inv_freq /= torch.from_numpy(divisors)
    for name, (own, kind) in tensors.items():
        weight = network.get_submodule(own).weight
        is_random = kind.endswith("_K")
        data = (
            random_blocks(kind, *weight.shape)
            if is_random
            else gguf.quantize(weight.data.numpy(), Kind[kind])
        )
        weight.data = torch.tensor(gguf.dequantize(data, Kind[kind]))
        if name.endswith(("attn_q", "attn_k")):
            # A file has the two features of each rotation side by side.
            data = data.reshape(-1, 2, 32, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=Kind[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return network


def test_a_file_of_mixed_types_matches_transformers(tmp_path: Path) -> None:
    network = write_llama(path := tmp_path / "llama.gguf")
    module = pumice.compile_language_model(path, context=40, chunk=8)
    follow(pumice.LanguageModel(open_device("vulkan").load(module)), network, tolerance=1e-2)
    assert weight_bytes(module) <= 1.1 * path.stat().st_size


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (TENSORS | {"blk.0.extra": ("model.norm", "F32")}, "has the tensor 'blk.0.extra.weight'"),
        (dict(list(TENSORS.items())[1:]), "no tensor for the parameter '.*q_proj.weight'"),
        (TENSORS | {"token_embd": ("lm_head", "TQ2_0")}, "'token_embd.weight' as TQ2_0"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tensors: dict, message: str, tmp_path: Path) -> None:
    write_llama(tmp_path / "llama.gguf", tensors)
    with pytest.raises(pumice.UnsupportedError, match=message):
        pumice.compile_language_model(tmp_path / "llama.gguf", context=8)


@pytest.mark.parametrize("content", [b"", b"GGUF\3\0\0\0" + b"\1" * 30, b"text" * 20])
def test_a_damaged_file_is_refused(content: bytes, tmp_path: Path) -> None:
    (tmp_path / "bad.gguf").write_bytes(content)
    with pytest.raises(pumice.BadInputError, match="is no GGUF file, or is damaged"):
        pumice.compile_language_model(tmp_path / "bad.gguf", context=8)


def text_of(**fields: Any) -> tuple[Text, list[int]]:
    description = describe_text({f"tokenizer.ggml.{name}": x for name, x in fields.items()}.get)
    return Text(description), description.end_tokens


def test_sentence_pieces_merge_by_their_scores() -> None:
    tokens = ["<unk>", "<s>", "<end_of_turn>", "▁", "a", "b", "ab", "▁a", "<0xC3>", "<0xA9>"]
    text, ends = text_of(
        model="llama",
        tokens=tokens,
        scores=[0, 0, 0, -5, -5, -5, -1, -2, 0, 0],
        token_type=[2, 3, 3, 1, 1, 1, 1, 1, 6, 6],
        bos_token_id=1,
    )
    encoded = text.encode("ab aé<end_of_turn>")
    assert (encoded, ends) == ([1, 3, 6, 7, 8, 9, 2], [2])
    assert "".join(map(text.start_decoding(), encoded)) == "ab aé"


@pytest.mark.parametrize(
    ("pre", "wanted"),
    [("gpt-2", [4]), ("smollm", [0] * 4), ("qwen2", [0] * 4), ("llama-bpe", [3, 0])],
)
def test_the_pre_tokenizer_decides_how_digits_merge(pre: str, wanted: list[int]) -> None:
    tokens, merges = ["1", "2", "11", "111", "1111"], ["1 1", "11 11", "11 1"]
    assert text_of(model="gpt2", pre=pre, tokens=tokens, merges=merges)[0].encode("1111") == wanted


def test_a_special_token_in_a_message_stays_text() -> None:
    fields = {
        "model": "gpt2",
        "pre": "gpt-2",
        "tokens": [*"<e>", "<e>"],
        "token_type": [1, 1, 1, 3],
    }
    description = describe_text({f"tokenizer.ggml.{name}": x for name, x in fields.items()}.get)
    description.chat_template = "{{ messages[0].content }}<e>"
    assert Text(description).encode_chat([{"role": "user", "content": "e<e>"}]) == [1, 0, 1, 2, 3]


def test_an_unknown_pre_tokenizer_is_not_guessed() -> None:
    with pytest.warns(UserWarning, match="takes only token ids"):
        text, _ = text_of(model="gpt2", pre="new", tokens=["a"])
    with pytest.raises(pumice.BadInputError, match="without a tokenizer"):
        text.encode("a")
