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

    def feeds(self, seed: int = 0) -> oracle.Arrays:
        return self.sample(seed)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.feeds().items()}

    def onnx_file(self) -> Path:
        path = CACHE / _recipe_digest() / f"{self.name}.onnx"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch, path.name)
                self._export(draft)
                draft.replace(path)
        return path

    def _export(self, path: Path) -> None:
        import architectures  # PyTorch takes seconds to import, and a cached file needs none of it.

        architectures.export(architectures.build(self.name), self.feeds(), path)
        distance = oracle.worst_error(*(oracle.reference(path, self.feeds(s)) for s in (0, 1)))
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
    ]
}

PRETRAINED = {
    "resnet18": Network("timm/resnet18.a1_in1k", samples.images),
    "resnet50": Network("timm/resnet50.a1_in1k", samples.images),
    "minilm": PublishedNetwork("Xenova/all-MiniLM-L6-v2", samples.text),
}


def _recipe_digest() -> str:
    """Changes whenever the code that makes the networks does."""
    sources = (Path(__file__).with_name(name) for name in ("architectures.py", "samples.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
