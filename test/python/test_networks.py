"""Whole networks against ONNX Runtime."""

from functools import cache

import pytest

import oracle
import pumice
from matching import Variant, assert_match, count_dispatches, in_vulkan_variants
from networks import PRETRAINED, RANDOM, Network

NETWORKS = PRETRAINED | {name: RANDOM[name] for name in ["mobilenet_v2", "efficientnet_b0"]}


@cache
def expected(network: Network) -> oracle.Arrays:
    return oracle.reference(network.onnx_file(), network.feeds())


def check(network: Network, variant: Variant) -> None:
    model = variant.load(network.onnx_file(), shapes=network.shapes)
    assert_match(model.run(network.feeds()), expected(network), variant.precision)


@in_vulkan_variants
@pytest.mark.parametrize("name", NETWORKS)
def test_matches(name: str, variant: Variant) -> None:
    check(NETWORKS[name], variant)


def test_matches_on_the_cpu() -> None:
    check(NETWORKS["mobilenet_v2"], Variant("llvm"))


def test_the_benchmarked_transformer_matches() -> None:
    check(RANDOM["minilm"], Variant("native", "fp16"))


def test_resnet50_takes_at_most_60_dispatches() -> None:
    module = pumice.compile(NETWORKS["resnet50"].onnx_file(), "native", precision="fp16")
    assert count_dispatches(module) <= 60
