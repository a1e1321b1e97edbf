"""The networks as PyTorch modules, and their export to ONNX."""

import warnings
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

import samples
from oracle import Arrays


def build(name: str) -> nn.Module:
    """A network of `networks.py` in evaluation mode. Random weights are the same every time."""
    torch.manual_seed(0)
    if name.startswith("timm/"):
        import timm

        return timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    if name == "minilm":
        return MiniLM().eval()
    return calibrate(torchvision.models.get_model(name))


def export(module: nn.Module, feeds: Arrays, path: Path) -> None:
    """Leaves batch norm and constants unfolded: folding them is the compiler's job."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(torch.from_numpy(array) for array in feeds.values()),
            path,
            input_names=list(feeds),
            output_names=["output"],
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


class MiniLM(nn.Module):
    """The encoder of all-MiniLM-L6-v2, with random weights."""

    def __init__(self) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        config = BertConfig(
            vocab_size=samples.VOCABULARY,
            hidden_size=384,
            num_hidden_layers=6,
            num_attention_heads=12,
            intermediate_size=1536,
            # About 1 / sqrt(hidden_size). With the default, attention is nearly uniform.
            initializer_range=0.05,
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
