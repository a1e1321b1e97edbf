"""The networks as PyTorch modules, and their export to ONNX."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

import samples
from oracle import Arrays

# The width, the layers and the heads of all-MiniLM-L6-v2 and of BERT-base.
ENCODERS = {"minilm": (384, 6, 12), "bert_base": (768, 12, 12)}


def build(name: str) -> nn.Module:
    """A network of `networks.py` in evaluation mode. Random weights are the same every time."""
    torch.manual_seed(0)
    if name.startswith("timm/"):
        import timm

        return timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    if name in ENCODERS:
        return Encoder(*ENCODERS[name]).eval()
    if name in _OWN_RECIPES:
        return _OWN_RECIPES[name]().eval()
    return calibrate(torchvision.models.get_model(name))


def export(module: nn.Module, feeds: Arrays, path: Path, open_axes: Sequence[str] = ()) -> None:
    """Leaves batch norm and constants unfolded: folding them is the compiler's job.

    `open_axes` names the leading axes of every input, whose sizes then stay open.
    """
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(torch.from_numpy(array) for array in feeds.values()),
            path,
            input_names=list(feeds),
            output_names=["output"],
            dynamic_axes={name: dict(enumerate(open_axes)) for name in feeds},
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,  # Tracing is several times quicker.
        )


@torch.no_grad()
def calibrate(network: nn.Module) -> nn.Module:
    """Keeps a random convolutional network from fading to a constant or being chaotic in fp16.

    Each batch norm takes its statistics from one batch, and a bias of 1 holds most activations
    in their linear range.
    """
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.bias.fill_(1)
            layer.momentum = 1
            layer.train()
    network(torch.from_numpy(samples.images(seed=1000, batch=8)["image"]))
    return network.eval()


def vision_transformer() -> nn.Module:
    network = torchvision.models.vit_b_16()
    nn.init.normal_(network.heads.head.weight, std=0.02)  # It starts as zeros.
    return network


def convnext() -> nn.Module:
    # By default each block is scaled by 1e-6, which would hide its faults.
    return randomize(torchvision.models.convnext_tiny(layer_scale=0.5))


def tiny() -> nn.Module:
    """A stem and one block of an EfficientNet, for trying the benchmark out."""
    from torchvision.models.efficientnet import MBConv, MBConvConfig

    stem = torchvision.ops.Conv2dNormActivation(3, 8, stride=2), nn.MaxPool2d(3, 2, 1)
    block = MBConv(MBConvConfig(2, 3, 1, 8, 8, 1), 0, nn.BatchNorm2d)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10)
    return calibrate(nn.Sequential(*stem, block, *head))


@torch.no_grad()
def randomize(network: nn.Module) -> nn.Module:
    """With the usual small weights, attention is nearly uniform and every bias is zero."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.normal_(std=layer.in_features**-0.5)
            if layer.bias is not None:
                layer.bias.normal_(std=0.1)
    return network


def additive_mask(attention_mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Given this, Transformers inspects nothing on the host, so a CUDA graph can capture a call."""
    return (1 - attention_mask[:, None, None, :].to(dtype)) * torch.finfo(dtype).min


class Encoder(nn.Module):
    """A BERT with random weights."""

    def __init__(self, width: int, layers: int, heads: int) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        config = BertConfig(
            vocab_size=samples.VOCABULARY,
            hidden_size=width,
            num_hidden_layers=layers,
            num_attention_heads=heads,
            intermediate_size=4 * width,
            initializer_range=width**-0.5,  # With the default, attention is nearly uniform.
        )
        self.bert = BertModel(config, add_pooling_layer=False)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.normal_(parameter, std=0.1)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        mask = additive_mask(attention_mask, self.bert.dtype)
        output = self.bert(input_ids, attention_mask=mask, token_type_ids=token_type_ids)
        return output.last_hidden_state


class DistilBert(nn.Module):
    def __init__(self) -> None:
        from transformers import DistilBertConfig, DistilBertModel

        super().__init__()
        self.bert = randomize(DistilBertModel(DistilBertConfig()))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        mask = additive_mask(attention_mask, self.bert.dtype)
        return self.bert(input_ids, attention_mask=mask).last_hidden_state


class WhisperEncoder(nn.Module):
    """That of whisper-tiny."""

    def __init__(self) -> None:
        from transformers.models.whisper import modeling_whisper as whisper

        super().__init__()
        self.encoder = randomize(whisper.WhisperEncoder(whisper.WhisperConfig()))
        for layer in self.encoder.conv1, self.encoder.conv2:
            nn.init.normal_(
                layer.weight, std=0.1
            )  # Else the positions' embeddings drown the sound.

    def forward(self, spectrogram: Tensor) -> Tensor:
        return self.encoder(spectrogram).last_hidden_state


_OWN_RECIPES = {
    "vit_b_16": vision_transformer,
    "convnext_tiny": convnext,
    "distilbert": DistilBert,
    "whisper_encoder": WhisperEncoder,
    "tiny": tiny,
}
