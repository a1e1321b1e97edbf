"""Models that people have, as `torch.onnx.export` writes them with its default options.

Those of Transformers are pretrained, unless PUMICE_RANDOM_WEIGHTS=1, which needs no network.
torchvision's always have random weights.
"""

import os
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import oracle
from networks import MIN_SENSITIVITY, cache_for

PRETRAINED = os.environ.get("PUMICE_RANDOM_WEIGHTS") != "1"

_TRANSFORMERS = "distilbert gpt2 t5 vit dinov2 detr whisper_encoder whisper_decoder wav2vec2"
_TORCHVISION = "convnext swin mobilenet_v3 deeplab_v3 ssdlite"

# `dynamo=True` cannot export SSDlite with its post-processing.
_ONLY_TRACED = ["ssdlite"]


@dataclass(frozen=True)
class Export:
    name: str
    dynamo: bool

    def __str__(self) -> str:
        return f"{self.name}-{'dynamo' if self.dynamo else 'traced'}"

    def onnx_file(self) -> Path:
        """Exports on first use."""
        pretrained = PRETRAINED and self.name in _TRANSFORMERS.split()
        cache = cache_for("zoo_modules.py", "architectures.py", "samples.py")
        folder = cache / f"{self}-{'pretrained' if pretrained else 'random'}"
        if not folder.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                draft = Path(scratch, "draft")
                draft.mkdir()
                self._export(draft / "model.onnx")
                if not folder.exists():  # Another process may have been quicker.
                    draft.rename(folder)
        return folder / "model.onnx"

    def feeds(self) -> oracle.Arrays:
        return self._arrays("feeds.npz")

    def expected(self) -> oracle.Arrays:
        """From ONNX Runtime."""
        return self._arrays("expected.npz")

    def _arrays(self, name: str) -> oracle.Arrays:
        with np.load(self.onnx_file().with_name(name)) as arrays:
            return dict(arrays)

    def _export(self, path: Path) -> None:
        with warnings.catch_warnings(action="ignore"):
            import torch  # This takes seconds, and a cached file needs none of it.

            from zoo_modules import Builder

            module, inputs = Builder(PRETRAINED).build(self.name)
            torch.onnx.export(
                module,
                tuple(inputs[0].values()),
                path,
                input_names=list(inputs[0]),
                output_names=list(module.outputs),
                dynamo=self.dynamo,
                verbose=False,
            )
        feeds = [{name: tensor.numpy() for name, tensor in each.items()} for each in inputs]
        expected, other = (oracle.reference(path, each) for each in feeds)
        first = module.outputs[0]
        distance = oracle.relative_error(other[first], expected[first])
        if not MIN_SENSITIVITY <= distance < float("inf"):
            raise RuntimeError(f"{self}: two inputs give outputs {distance:.1%} apart")
        np.savez(path.with_name("feeds.npz"), **feeds[0])
        np.savez(path.with_name("expected.npz"), **expected)


EXPORTS = [
    Export(name, dynamo)
    for dynamo in (False, True)
    for name in f"{_TRANSFORMERS} {_TORCHVISION}".split()
    if not (dynamo and name in _ONLY_TRACED)
]
