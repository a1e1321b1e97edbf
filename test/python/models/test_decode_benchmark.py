"""The decoder of the benchmark."""

import json
import sys
from dataclasses import replace
from pathlib import Path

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


@pytest.mark.full
def test_the_benchmark_checks_and_times_both_engines(tmp_path: Path) -> None:
    options = ["--size", "small", "--json", tmp_path / "rates.json"]
    printed = output_of(sys.executable, ROOT / "bench" / "decode.py", *options)
    assert "| Pumice int4 |" in printed
    assert "| PyTorch fp16, CPU eager |" in printed
    figures = json.loads((tmp_path / "rates.json").read_text())
    assert figures["error"] <= oracle.TOLERANCE["fp16"]


@pytest.mark.full
def test_a_billion_weights_fit_a_phone() -> None:
    assert output_of(sys.executable, ROOT / "bench" / "decode_adreno.py").count(" ok\n") == 4
