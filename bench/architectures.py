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
    if name == "vit_b_16":
        return vision_transformer()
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
    return network.eval()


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
        # Given a finished mask, Transformers inspects nothing on the host, so a CUDA graph can
        # capture the call.
        padding = 1 - attention_mask[:, None, None, :].to(self.bert.dtype)
        mask = padding * torch.finfo(self.bert.dtype).min
        output = self.bert(input_ids, attention_mask=mask, token_type_ids=token_type_ids)
        return output.last_hidden_state
