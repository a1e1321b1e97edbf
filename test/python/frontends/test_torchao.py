"""Weights that torchao has quantized give its results, and stay packed in the module."""

import pytest
import torch
import torchao.quantization as ao
from torch import nn

import pumice
from matching import Variant, assert_match, only_with_full, open_device
from quantization import weight_bytes

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

SIZE = 512
INT4 = {"weight_dtype": torch.int4}

# With each go the bits of a weight. A group of 32 adds one bit for its scale.
CONFIGS = {
    "int8": (ao.Int8WeightOnlyConfig(), 8),
    "int8_activations": (ao.Int8DynamicActivationInt8WeightConfig(), 8),
    "int4": (ao.IntxWeightOnlyConfig(**INT4, granularity=ao.PerGroup(32)), 5),
    "int4_zero_points": (
        ao.IntxWeightOnlyConfig(**INT4, mapping_type=ao.MappingType.ASYMMETRIC),
        4,
    ),
    "int4_int8_activations": (
        ao.Int8DynamicActivationIntxWeightConfig(**INT4, weight_granularity=ao.PerGroup(32)),
        5,
    ),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=only_with_full("activations" in n)) for n in CONFIGS]
)
def test_weights_stay_packed(name: str) -> None:
    config, bits = CONFIGS[name]
    torch.manual_seed(0)
    net, x = nn.Sequential(nn.Linear(SIZE, SIZE)), torch.randn(2, SIZE)
    ao.quantize_(net, config)
    weight = net[0].weight
    module = Variant().compile(net, example_inputs=x)
    assert net[0].weight is weight
    outputs = open_device("vulkan").load(module).run({"input": x})
    assert_match(outputs, {"output": net(x).numpy(force=True)})
    assert weight_bytes(module) * 8 / SIZE**2 < bits + 0.25


@pytest.mark.full
def test_a_quantized_embedding_and_activations_at_an_open_length() -> None:
    torch.manual_seed(0)
    net = nn.Sequential(nn.Embedding(100, 64), nn.Linear(64, 96))
    ao.quantize_(net, CONFIGS["int4"][0], lambda layer, _: isinstance(layer, nn.Embedding))
    ao.quantize_(net, CONFIGS["int4_int8_activations"][0])
    ids, shapes = torch.randint(100, (1, 5)), {"input": (1, pumice.Dim("length", max=8))}
    model = Variant().load(net, example_inputs=ids[:, :3], shapes=shapes)
    assert_match(model.run({"input": ids}), {"output": net(ids).numpy(force=True)})
