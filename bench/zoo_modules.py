"""The models of `zoo.py` as PyTorch modules, with inputs for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import Tensor, nn

import samples
from architectures import convnext, randomize

Inputs = dict[str, Tensor]
Built = tuple[nn.Module, list[Inputs]]

_TEXTS = [
    "The volcano threw up so much pumice that it floated on the sea for months afterwards.",
    "Please close the window before you leave, because it will rain all night long in town.",
]
_TOKENS = 13
_SAMPLE_RATE = 16000


class Selection(nn.Module):
    """Takes inputs in order and gives a tuple, which is what both exporters handle."""

    def __init__(
        self, net: nn.Module, inputs: Sequence[str], outputs: Sequence[str], **constants: Any
    ) -> None:
        super().__init__()
        self.net, self.inputs, self.outputs, self.constants = net, inputs, outputs, constants

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.net(**dict(zip(self.inputs, tensors, strict=True)), **self.constants)
        return (result,) if isinstance(result, Tensor) else tuple(result[o] for o in self.outputs)


class Detector(nn.Module):
    """Gives the head's tensors, from before NMS, along with the detections."""

    outputs = ("bbox_regression", "cls_logits", "boxes", "scores", "labels")

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        found: dict[str, Tensor] = {}
        with self.net.head.register_forward_hook(lambda _, __, head: found.update(head)):
            found.update(self.net([image[0]])[0])
        return tuple(found[name] for name in self.outputs)


@dataclass(frozen=True)
class Builder:
    """Each method gives a module and two sets of inputs for it."""

    pretrained: bool

    def build(self, name: str) -> Built:
        torch.manual_seed(0)
        module, inputs = getattr(self, name)()
        return module.eval(), inputs

    def vit(self) -> Built:
        net = self._load(
            "ViTForImageClassification", "google/vit-base-patch16-224", num_labels=1000
        )
        return Selection(net, ["pixel_values"], ["logits"]), self._images(224, 224)

    def dinov2(self) -> Built:
        small = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": 14}
        net = self._load("Dinov2Model", "facebook/dinov2-small", **small)
        return Selection(net, ["pixel_values"], ["last_hidden_state"]), self._images(168, 224)

    def detr(self) -> Built:
        backbone = transformers.ResNetConfig(out_features=["stage4"])
        net = self._load(
            "DetrForObjectDetection", "facebook/detr-resnet-50", backbone_config=backbone
        )
        module = Selection(net, ["pixel_values"], ["logits", "pred_boxes"])
        if not self.pretrained:
            _calibrate(module, _patches(1000, 4, 192, 256))
        return module, self._images(192, 256)

    def distilbert(self) -> Built:
        source = "distilbert/distilbert-base-uncased"
        net = self._load("DistilBertModel", source)
        module = Selection(net, ["input_ids", "attention_mask"], ["last_hidden_state"])
        return module, self._texts(source)

    def gpt2(self) -> Built:
        source = "openai-community/gpt2"
        net = self._load("GPT2LMHeadModel", source)
        module = Selection(net, ["input_ids", "attention_mask"], ["logits"], use_cache=False)
        return module, self._texts(source)

    def t5(self) -> Built:
        source = "google-t5/t5-small"
        # With any other attention, only tracing exports it.
        net = self._load("T5ForConditionalGeneration", source, attention="eager")
        inputs = self._texts(source)
        for text in inputs:
            text["decoder_input_ids"] = nn.functional.pad(text["input_ids"][:, :6], (1, 0))
        return Selection(net, list(inputs[0]), ["logits"], use_cache=False), inputs

    def whisper_encoder(self) -> Built:
        net = self._load("WhisperModel", "openai/whisper-tiny").encoder
        if not self.pretrained:  # Else the sound is lost under the positions' embeddings.
            for layer in [net.conv1, net.conv2]:
                nn.init.normal_(layer.weight, std=0.1)
        extract = transformers.WhisperFeatureExtractor()
        inputs = [
            dict(extract(_vowels(seed), sampling_rate=_SAMPLE_RATE, return_tensors="pt"))
            for seed in (0, 1)
        ]
        return Selection(net, ["input_features"], ["last_hidden_state"]), inputs

    @torch.no_grad()
    def whisper_decoder(self) -> Built:
        source = "openai/whisper-tiny"
        encoder, sounds = self.whisper_encoder()
        inputs = [
            text | {"encoder_hidden_states": encoder(*sound.values())[0]}
            for text, sound in zip(self._texts(source), sounds, strict=True)
        ]
        net = self._load("WhisperModel", source).decoder
        return Selection(net, list(inputs[0]), ["last_hidden_state"], use_cache=False), inputs

    def wav2vec2(self) -> Built:
        net = self._load("Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h")
        inputs = [{"input_values": torch.from_numpy(_vowels(seed))[None]} for seed in (0, 1)]
        return Selection(net, ["input_values"], ["logits"]), inputs

    def convnext(self) -> Built:
        return self._vision(convnext(), "logits")

    def swin(self) -> Built:
        return self._vision(randomize(torchvision.models.swin_t()), "logits")

    def mobilenet_v3(self) -> Built:
        net = randomize(torchvision.models.mobilenet_v3_large())
        return self._vision(_calibrate(net, _patches(1000, 8, 224, 224)), "logits")

    def deeplab_v3(self) -> Built:
        net = torchvision.models.get_model("deeplabv3_mobilenet_v3_large", weights_backbone=None)
        return self._vision(_calibrate(net, _patches(1000, 8, 224, 224)), "out")

    def ssdlite(self) -> Built:
        net = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None)
        _calibrate(net, list(_patches(1000, 8, 320, 320).sigmoid()))
        return Detector(net), [{"image": _patches(seed, 1, 320, 320).sigmoid()} for seed in (0, 1)]

    def _load(
        self, kind: str, source: str, attention: str | None = None, **config: Any
    ) -> nn.Module:
        """`config` is how the published model differs from its class's defaults."""
        cls = getattr(transformers, kind)
        if self.pretrained:
            return cls.from_pretrained(source, attn_implementation=attention).eval()
        net = cls(cls.config_class(attn_implementation=attention, **config)).eval()
        # T5 relies on its own initialization in place of scaling its attention.
        return net if kind.startswith("T5") else randomize(net)

    def _vision(self, net: nn.Module, output: str) -> Built:
        inputs = [{"image": _patches(seed, 1, 224, 224)} for seed in (0, 1)]
        return Selection(net, ["x"], [output]), inputs

    def _images(self, height: int, width: int) -> list[Inputs]:
        if not self.pretrained:
            return [{"image": _patches(seed, 1, height, width)} for seed in (0, 1)]
        from skimage import data

        photos = [torch.tensor(photo()).permute(2, 0, 1)[None] for photo in (data.cat, data.coffee)]
        return [{"image": _resize(photo / 64 - 2, height, width)} for photo in photos]

    def _texts(self, source: str) -> list[Inputs]:
        """The last three tokens are masked."""
        if self.pretrained:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source)
            rows = [torch.tensor([tokenizer.encode(text)[:_TOKENS]]) for text in _TEXTS]
        else:
            rows = [torch.randint(1000, samples.VOCABULARY, (1, _TOKENS)) for _ in _TEXTS]
        mask = (torch.arange(_TOKENS) < _TOKENS - 3).long()[None]
        return [{"input_ids": row, "attention_mask": mask} for row in rows]


def _resize(images: Tensor, height: int, width: int) -> Tensor:
    resized = nn.functional.interpolate(images, (height, width), mode="bilinear", antialias=True)
    return resized.contiguous()


def _patches(seed: int, batch: int, height: int, width: int) -> Tensor:
    return _resize(torch.from_numpy(samples.images(seed, batch)["image"]), height, width)


def _vowels(seed: int) -> np.ndarray:
    """A second of sound: the harmonics of a gliding pitch, through two moving resonances."""
    random = np.random.default_rng(seed)
    time = np.arange(_SAMPLE_RATE) / _SAMPLE_RATE

    def glide(low: float, high: float) -> np.ndarray:
        return np.interp(time, np.linspace(0, 1, 6), random.uniform(low, high, 6))

    pitch, harmonics = glide(100, 220), np.arange(1, 30)[:, None]
    resonances = glide(300, 900), glide(900, 2500)
    gains = sum(1 / (1 + ((harmonics * pitch - centre) / 90) ** 2) for centre in resonances)
    phase = 2 * np.pi * np.cumsum(pitch) / _SAMPLE_RATE
    sound = (gains * np.sin(harmonics * phase)).sum(0) + random.normal(0, 0.02, time.shape)
    return (sound / sound.std()).astype(np.float32)


@torch.no_grad()
def _calibrate(net: nn.Module, batch: Any) -> nn.Module:
    """As `architectures.calibrate`, and for frozen batch norms too."""

    def measure(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        norm.running_var[:], norm.running_mean[:] = torch.var_mean(inputs[0], (0, 2, 3))
        norm.bias.fill_(1)

    norms = [layer for layer in net.eval().modules() if hasattr(layer, "running_mean")]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    net(batch)
    for hook in hooks:
        hook.remove()
    return net
