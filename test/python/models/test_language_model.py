"""`LanguageModel`, `pumice generate` and `pumice chat`, on one tiny Llama."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import oracle
import pumice
from language_models import (
    TOKENS,
    WORDS,
    follow,
    greedy,
    logits_of,
    make_network,
    save_with_tokenizer,
)
from matching import open_device
from programs import PUMICE, ROOT, output_of, run
from pumice import BadInputError, LanguageModel
from pumice._cli.language import LanguageRecipe
from pumice._language.caching import cached_path
from servers import Relay, Server

CONTEXT = 40
RECIPE = {"target": ["vulkan"], "context": CONTEXT, "precision": "fp32", "chunk": 8}
FLAGS = ["--target=vulkan", f"--context={CONTEXT}", "--precision=fp32", "--chunk=8"]


@pytest.fixture(scope="module")
def network() -> Any:
    network = make_network("llama", num_hidden_layers=1, tie_word_embeddings=False)
    network.generation_config.eos_token_id = [greedy(network, [9, 8], 3)[-1]]
    return network


@pytest.fixture(scope="module")
def home(network: Any, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A cache folder. It also holds the checkpoint, and its module as llama.pumice."""
    home = tmp_path_factory.mktemp("language")
    source = save_with_tokenizer(network, home / "llama")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(home))
        LanguageRecipe(**RECIPE, output=home / "llama.pumice").open(str(source), None)
    return home


@pytest.fixture(scope="module")
def loaded(home: Path) -> pumice.Model:
    return open_device("vulkan").load(pumice.load(home / "llama.pumice"))


@pytest.fixture
def model(loaded: pumice.Model) -> LanguageModel:
    return LanguageModel(loaded)


@pytest.fixture
def fed(loaded: pumice.Model, monkeypatch: pytest.MonkeyPatch) -> list[int]:
    """The tokens that the model has run on."""
    tokens, plain = [], loaded.run

    def noting(feeds: dict, *others: Any, **options: Any) -> Any:
        tokens.extend(feeds["input_ids"][0] if "input_ids" in feeds else ())
        return plain(feeds, *others, **options)

    monkeypatch.setattr(loaded, "run", noting)
    return tokens


def answer(model: LanguageModel, prompt: Any, **options: Any) -> list[int]:
    return [piece.token for piece in model.generate(prompt, **options)]


def spell(tokens: list[int]) -> str:
    return " ".join(WORDS[token] for token in tokens)


def test_logits_follow_the_sequence(model: LanguageModel, network: Any) -> None:
    follow(model, network)
    with pytest.raises(BadInputError, match="41 tokens are more than the context of 40"):
        model.logits([1] * 6)
    assert oracle.relative_error(model.logits([1]), logits_of(network, [*TOKENS[:35], 1])) < 1e-4
    model.reset()
    follow(model, network)


def test_an_answer_ends_with_a_reason(model: LanguageModel, network: Any) -> None:
    pieces = list(model.generate("w7 w9", max_tokens=5))
    assert "".join(piece.text for piece in pieces) == spell(greedy(network, [7, 9], 5))
    assert model.stop_reason == "max_tokens"
    assert answer(model, None, max_tokens=2) == greedy(network, [7, 9], 7)[5:]
    assert (answer(model, [9, 8]), model.stop_reason) == (greedy(network, [9, 8], 2), "end")
    assert answer(model, TOKENS[:37]) == greedy(network, TOKENS[:37], 4)
    assert model.stop_reason == "context"


def test_only_what_is_new_in_a_prompt_runs(model: LanguageModel, network: Any, fed: list) -> None:
    answer(model, TOKENS[:20], max_tokens=1)
    for prompt, new in [(TOKENS[:23], 3), (TOKENS[:23], 0), ([*TOKENS[:9], 5], 1), (TOKENS[:4], 1)]:
        fed.clear()
        assert answer(model, prompt, max_tokens=1) == greedy(network, prompt, 1)
        assert len(fed) == new
    # This answer is never asked for, so the logits are still those of the earlier prompt.
    model.generate([*TOKENS[:2], 5])
    assert answer(model, TOKENS[:2], max_tokens=1) == greedy(network, TOKENS[:2], 1)


def test_a_long_conversation_loses_its_oldest_turns(model, network: Any, fed: list) -> None:
    messages, turns, first = [{"role": "system", "content": "w8"}], [], 0
    for number in range(7):
        messages.append({"role": "user", "content": spell(TOKENS[number : number + 2])})
        turns.append([1, *TOKENS[number : number + 2], 2])
        # The system prompt has 2 tokens and a turn 7. The sixth leaves no room for its answer.
        is_cut = number == 5
        first = 3 if is_cut else first
        fed.clear()
        tokens = answer(model, messages, max_tokens=3)
        assert tokens == greedy(network, [3, 8, *np.concatenate(turns[first:]).tolist()], 3)
        assert (len(fed) > 8) == is_cut
        turns[-1] += tokens
        messages.append({"role": "assistant", "content": spell(tokens)})


@pytest.mark.parametrize(
    "options", [{"top_k": 3}, {"top_p": 0.3}, {"min_p": 0.4}, {"top_k": 9, "top_p": 0.5}], ids=str
)
def test_sampling_has_the_distribution_of_transformers(model, network: Any, options: dict) -> None:
    import torch
    import transformers

    from pumice._language.description import Sampling, Stage

    scores = torch.from_numpy(model.logits([5, 6]))[None] / 0.5
    for name, value in options.items():
        warper = getattr(transformers, f"{name.title().replace('_', '')}LogitsWarper")
        scores = warper(value)(None, scores)
    wanted = scores.softmax(-1)[0].numpy()
    draws = (np.arange(20) + 0.5) / 20
    counts = Counter(model._draw(Sampling(0.5, **options), x, Stage.LATER) for x in draws)
    assert len(counts) > 1
    assert wanted[list(counts)].all()
    assert max(abs(counts[token] / 20 - share) for token, share in enumerate(wanted)) <= 1 / 20


def test_a_seed_repeats_an_answer(model: LanguageModel) -> None:
    a, b, c = (answer(model, [5], max_tokens=4, temperature=1, seed=seed) for seed in (1, 1, 2))
    assert a == b != c


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("", {}, "the prompt is empty"),
        (None, {}, "no sequence to continue"),
        ([1500], {}, "there is no token 1500"),
        ([0.5], {}, "no list of integers"),
        ([1] * 41, {}, "more than the context"),
        ([{"content": "w1"}], {}, "has no role"),
        ([1], {"top_p": 2}, "top_p is 2"),
        ([1], {"temperature": float("nan")}, "temperature is nan"),
        ([1], {"max_tokens": 1.5}, "a whole number"),
    ],
)
def test_a_bad_request_is_refused(model, prompt: Any, options: dict, message: str) -> None:
    with pytest.raises(BadInputError, match=message):
        model.generate(prompt, **options)


def test_another_module_is_refused(module: pumice.Module) -> None:
    with pytest.raises(BadInputError, match="not that of a language model"):
        LanguageModel(open_device("vulkan").load(module))


def test_a_remote_step_moves_under_4_kb(home: Path, model: LanguageModel, server: Server) -> None:
    relay, options = Relay(server), {"max_tokens": 4, "temperature": 1, "seed": 0}
    with pumice.device(relay.address) as device:
        remote = LanguageModel(device.load(pumice.load(home / "llama.pumice")))
        pieces = remote.generate([5, 6, 7], **options)
        for expected in model.generate([5, 6, 7], **options):
            before = relay.sent + relay.received
            assert next(pieces) == expected
            assert 0 < relay.sent + relay.received - before < 4096


def test_the_commands_use_the_cached_module(home: Path, network: Any, monkeypatch) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    result = run(*PUMICE, "generate", home / "llama", "w7 w9", "--max-tokens=3", *FLAGS)
    assert result.stdout == spell(greedy(network, [1, 7, 9, 2], 3)) + "\n"
    assert result.stderr.startswith("3 tokens: the first after")

    without_torch = "import sys; sys.modules['torch'] = None; from pumice._cli import main; main()"
    chat = [sys.executable, "-c", without_torch, "chat", home / "llama.pumice", "--system=w8"]
    lines = subprocess.check_output([*chat, "--max-tokens=2"], input="w5\n\nw6\nw7\n", text=True)
    tokens = [3, 8]
    for question, line in zip([5, 6, 7], lines.splitlines(), strict=True):
        tokens += [1, question, 2]
        tokens += greedy(network, tokens, 2)
        assert line == spell(tokens[-2:])


def test_a_cached_module_is_never_stale(tmp_path: Path) -> None:
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    base.mkdir()
    adapter.mkdir()
    (adapter / "adapter_config.json").write_text(f'{{"base_model_name_or_path": "{base}"}}')
    names = []
    for content in "abc":
        # The same size and the same time, as after `cp -p`.
        (base / "model.safetensors").write_text(content)
        os.utime(base / "model.safetensors", ns=(0, 0))
        names.append(cached_path(str(adapter), "vulkan", {}))
    names += [cached_path(str(adapter), "llvm", {}), cached_path(str(adapter), "vulkan", {"a": 1})]
    assert len(set(names)) == len(names)
    assert cached_path(str(adapter), "vulkan", {}) == names[2]


def test_the_c_example_decodes(home: Path, network: Any, tmp_path: Path) -> None:
    [library] = (ROOT / "build").rglob("libpumice.so")
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{ROOT}/runtime/c", f"-Wl,-rpath,{library.parent}"]
    output_of("clang", *flags, ROOT / "examples/embed/decode.c", library, "-o", tmp_path / "decode")
    printed = output_of(tmp_path / "decode", home / "llama.pumice", *map(str, TOKENS[:11]))
    wanted = " ".join(map(str, greedy(network, TOKENS[:11], 8)))
    assert printed.splitlines() == [wanted, wanted]
