"""The decoder of the benchmark."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import decode
import oracle
import pumice
import random_llama
from matching import open_device
from programs import ROOT, output_of
from random_llama import SMALL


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


def test_a_step_of_a_few_tokens_has_kernels_of_its_own(tmp_path: Path) -> None:
    sizes, path = replace(SMALL, context=256), tmp_path / "decoder.onnx"
    random_llama.write(path, sizes)
    own = json.loads(open_device("vulkan").target.to_json())
    desktop = pumice.Target.from_json(json.dumps(own | {"family": "Desktop", "compute_units": 32}))
    model = open_device("vulkan").load(random_llama.compile(path, sizes, desktop))
    reference = open_device("llvm").load(random_llama.compile(path, sizes, "llvm"))
    for count in 3, 8, 2, 5, 4:
        feeds = {"input_ids": np.arange(count, 2 * count)[None]}
        error = oracle.mismatch(model.run(feeds)["logits"], reference.run(feeds)["logits"])
        assert error <= oracle.TOLERANCE["fp16"]
        rows = model.profile(feeds, warm_up_s=0, duration_s=0, peaks=False).rows
        heavy = [r for r in rows if r.count and ("matmul" in r.kernel or "attention" in r.kernel)]
        assert {row.schedule.partition("<")[0] for row in heavy} == {"vectors", "attention_teams"}


def test_a_few_tokens_split_a_long_cache_however_long_a_prompt_may_be(tmp_path: Path) -> None:
    sizes = replace(random_llama.LLAMA_8B, layers=1, hidden=256, words=256, context=8192)
    random_llama.write(path := tmp_path / "decoder.onnx", sizes)
    own = json.loads((ROOT / "test/lit/Inputs/fragments.json").read_text())
    target = pumice.Target.from_json(json.dumps(own | {"compute_units": 132}))
    plan = random_llama.compile(path, sizes, target)._handle.plans[0]
    kernels = [kernel for kernel in plan.kernels if kernel.name.startswith("attention")]
    # The first kernel is for one token, and the second for the fewest beyond that.
    assert all("splits = 16" in kernel.schedule for kernel in kernels[:2])
    assert max(tensor.size for tensor in plan.tensors if not tensor.is_weight) < 20 << 20


def test_split_attention_of_a_few_tokens_matches(tmp_path: Path) -> None:
    sizes, path = replace(SMALL, layers=1, context=2048), tmp_path / "decoder.onnx"
    random_llama.write(path, sizes)
    own = json.loads(open_device("vulkan").target.to_json())
    desktop = pumice.Target.from_json(json.dumps(own | {"family": "Desktop", "compute_units": 132}))
    model = open_device("vulkan").load(random_llama.compile(path, sizes, desktop))
    reference = open_device("llvm").load(random_llama.compile(path, sizes, "llvm"))
    for count in 150, 4, 2:
        feeds = {"input_ids": np.arange(count, 2 * count)[None]}
        error = oracle.mismatch(model.run(feeds)["logits"], reference.run(feeds)["logits"])
        assert error <= oracle.TOLERANCE["fp16"]
    rows = model.profile(feeds, warm_up_s=0, duration_s=0, peaks=False).rows
    assert any(row.count and row.kernel.startswith("combine_attention") for row in rows)


@pytest.mark.full
def test_the_benchmark_checks_and_times_both_engines(tmp_path: Path) -> None:
    options = ["--size", "small", "--depths", "80", "--json", tmp_path / "rates.json"]
    printed = output_of(sys.executable, ROOT / "bench" / "decode.py", *options)
    assert "| Pumice int4 |" in printed
    assert "| 80 | decode |" in printed
    assert "| PyTorch fp16, CPU eager |" in printed
    figures = json.loads((tmp_path / "rates.json").read_text())
    assert figures["error"] <= oracle.TOLERANCE["fp16"]


@pytest.mark.full
def test_a_billion_weights_fit_a_phone() -> None:
    assert output_of(sys.executable, ROOT / "bench" / "decode_adreno.py").count(" ok\n") == 4
