"""Whole networks as ONNX files, for benchmarks and tests.

network = RANDOM["resnet50"]
module = pumice.compile(network.onnx_file(), "native", shapes=network.shapes)
outputs = pumice.device("vulkan").load(module).run(network.feeds(seed=0))
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import oracle
import samples

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pumice", "networks")

# A network whose outputs for two inputs are closer than this would hide a wrong result.
MIN_SENSITIVITY = 0.05


@dataclass(frozen=True)
class Network:
    """A network of `architectures.py`, exported on first use."""

    name: str
    sample: Callable[[int], oracle.Arrays]
    batch: int = 1
    """If it is larger, the file leaves it open."""

    def feeds(self, seed: int = 0) -> oracle.Arrays:
        items = [self.sample(seed * self.batch + item) for item in range(self.batch)]
        return {name: np.concatenate([item[name] for item in items]) for name in items[0]}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.feeds().items()}

    def onnx_file(self) -> Path:
        folder = cache_for("architectures.py", "samples.py")
        path = folder / f"{self.name}{'-batched' * (self.batch > 1)}.onnx"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)  # A name may have a slash.
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                draft = Path(scratch, path.name)
                self._export(draft)
                draft.replace(path)
        return path

    def _export(self, path: Path) -> None:
        import architectures  # PyTorch takes seconds to import, and a cached file needs none of it.

        open_axes = ["batch"] * (self.batch > 1)
        few = {name: array[:2] for name, array in self.feeds().items()}
        architectures.export(architectures.build(self.name), few, path, open_axes)
        distance = oracle.worst_error(*(oracle.reference(path, self.sample(s)) for s in (0, 1)))
        if not MIN_SENSITIVITY <= distance < float("inf"):
            raise RuntimeError(f"{self.name}: two inputs give outputs {distance:.1%} apart")


class PublishedNetwork(Network):
    """An ONNX file on Hugging Face, exactly as it is published."""

    def onnx_file(self) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.name, "onnx/model.onnx"))


# These need no download.
RANDOM = {
    network.name: network
    for network in [
        Network("resnet18", samples.images),
        Network("resnet50", samples.images),
        Network("mobilenet_v2", samples.images),
        Network("efficientnet_b0", samples.images),
        Network("vit_b_16", samples.images),
        Network("bert_base", samples.text),
        Network("minilm", samples.text),
        Network("convnext_tiny", samples.images),
        Network("distilbert", samples.single_segment),
        Network("whisper_encoder", samples.spectrogram),
        Network("tiny", samples.images),
    ]
}

PRETRAINED = {
    "resnet18": Network("timm/resnet18.a1_in1k", samples.images),
    "resnet50": Network("timm/resnet50.a1_in1k", samples.images),
    "minilm": PublishedNetwork("Xenova/all-MiniLM-L6-v2", samples.text),
}


def cache_for(*recipes: str) -> Path:
    """A folder that changes whenever one of these files, which make the networks, does."""
    sources = b"".join(Path(__file__).with_name(name).read_bytes() for name in recipes)
    return CACHE / hashlib.sha256(sources).hexdigest()[:12]
