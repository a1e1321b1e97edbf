"""Whole networks against ONNX Runtime."""

from functools import cache

import pytest

import oracle
import pumice
from matching import (
    COVERING,
    VULKAN_VARIANTS,
    Variant,
    assert_match,
    count_dispatches,
    only_with_full,
)
from networks import PRETRAINED, RANDOM, Network

NETWORKS = PRETRAINED | {name: RANDOM[name] for name in ["mobilenet_v2", "efficientnet_b0"]}

# Lavapipe takes long to compile a network's kernels, so the networks share the variants out.
ALWAYS = {
    "resnet18": COVERING[2:],
    "resnet50": COVERING[:2],
    "minilm": COVERING[1:3],
    "mobilenet_v2": COVERING[:1],
    "efficientnet_b0": COVERING[1:2],
}


@cache
def expected(network: Network) -> oracle.Arrays:
    return oracle.reference(network.onnx_file(), network.feeds())


def check(network: Network, variant: Variant) -> None:
    model = variant.load(network.onnx_file(), shapes=network.shapes)
    assert_match(model.run(network.feeds()), expected(network), variant.precision)


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        pytest.param(name, variant, marks=only_with_full(variant not in ALWAYS[name]))
        for name in NETWORKS
        for variant in VULKAN_VARIANTS
    ],
    ids=str,
)
def test_matches(name: str, variant: Variant) -> None:
    check(NETWORKS[name], variant)


def test_matches_on_the_cpu() -> None:
    check(NETWORKS["mobilenet_v2"], Variant("llvm"))


def test_the_benchmarked_transformer_matches() -> None:
    check(RANDOM["minilm"], Variant("native", "fp16"))


def test_resnet50_takes_at_most_60_dispatches() -> None:
    module = pumice.compile(NETWORKS["resnet50"].onnx_file(), "native", precision="fp16")
    assert count_dispatches(module) <= 60
