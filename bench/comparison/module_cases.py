"""The cases that are PyTorch modules: single layers with their goals, and the wider networks.

This file only lists them, so that the main process needs no PyTorch. modules/ builds them.
"""

import hashlib
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Goal:
    """A limit on a layer's time: a multiple of PyTorch's or a rate, plus a fixed allowance."""

    factor: float = 0
    tflop_per_s: float = 0
    gb_per_s: float = 0
    plus_us: float = 0

    def __str__(self) -> str:
        parts = {"x": self.factor, "TFLOP/s": self.tflop_per_s, "GB/s": self.gb_per_s}
        parts["µs"] = self.plus_us
        return " + ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)


@dataclass(frozen=True)
class ModuleCase:
    """A module with one output. `recipe` names the function that builds it from `arguments`."""

    name: str
    title: str
    recipe: str
    arguments: tuple[object, ...] = ()


@dataclass(frozen=True)
class Layer(ModuleCase):
    """Its weights, inputs and output are in fp16, and row-major for both engines."""

    goal: Goal = field(default_factory=Goal)
    operations: float = 0
    bytes: float = 0
    surroundings: "Layer | None" = None
    """The same module without the layer. Its time is subtracted."""

    def allowed_us(self, pytorch_us: float | None) -> float | None:
        goal = self.goal
        if goal.factor:
            return pytorch_us and goal.factor * pytorch_us + goal.plus_us
        if goal.tflop_per_s:
            return self.operations / goal.tflop_per_s / 1e6 + goal.plus_us
        return self.bytes / goal.gb_per_s / 1e3 + goal.plus_us


def _attention(
    name: str, title: str, heads: int, tokens: int, width: int, mask: str, tflop_per_s: float
) -> Layer:
    """A causal mask counts as half the work. A window counts as all of it."""
    operations = 4 * heads * tokens**2 * width / (2 if mask == "causal" else 1)
    arguments = heads, tokens, width, mask
    return Layer(name, title, "attention", arguments, Goal(tflop_per_s=tflop_per_s), operations)


def _norm(kind: str, channels: int, side: int) -> Layer:
    """The bytes are those of reading the map once and writing it once."""
    name, title = f"{kind.lower()}_norm_{side}", f"{kind}Norm, {channels} x {side} x {side}"
    around = Layer(f"around_{name}", f"Around {title}", "between_convolutions", (channels, side))
    goal = Goal(gb_per_s=1500, plus_us=10)
    arguments = channels, side, kind
    return Layer(name, title, around.recipe, arguments, goal, 0, 4 * channels * side**2, around)


def _layer(name: str, title: str, goal: Goal, operations: float = 0) -> Layer:
    return Layer(name, title, name, (), goal, operations)


_CLOSE, _CLOSER = Goal(1.5, plus_us=20), Goal(1.3, plus_us=20)

LAYERS = [
    _layer("lstm", "Bidirectional LSTM, 2 layers of 256, 200 steps", Goal(1.5)),
    _layer("gru", "GRU of 128, 300 steps", Goal(4)),
    _layer(
        "grouped_conv1d",
        "Conv1d 768 to 768, 128 taps, 16 groups, length 249",
        Goal(tflop_per_s=30),
        operations=2 * 768 * 48 * 128 * 249,
    ),
    _layer("grouped_conv2d", "Conv2d 256 to 256, 3 x 3, 8 groups, 56 x 56", _CLOSE),
    _norm("Group", 320, 64),
    _norm("Group", 128, 512),
    _norm("Instance", 256, 64),
    _norm("Instance", 32, 512),
    _attention("attention", "Attention, 16 heads of 64, 4,096 tokens", 16, 4096, 64, "", 200),
    _attention("attention_causal", "The same, causal, heads of 128", 16, 4096, 128, "causal", 200),
    _attention("attention_40", "Attention, 8 heads of 40, 4,096 tokens", 8, 4096, 40, "", 150),
    _attention("attention_1370", "Attention, 16 heads of 64, 1,370 tokens", 16, 1370, 64, "", 150),
    _attention("attention_window", "Attention, 2,048 tokens, window", 16, 2048, 64, "window", 150),
    _layer("deep_product", "64 x 64 x 65,536 product", _CLOSE),
    _layer("transposed_conv", "ConvTranspose2d 256 to 128, 4 x 4, stride 2, 64 x 64", _CLOSER),
    _layer("dilated_conv", "Conv2d 512 to 256, dilation 12, 65 x 65", _CLOSER),
    _layer("conv3d", "Conv3d 64 to 64, 16 x 56 x 56", _CLOSER),
    _layer("narrow_conv", "Conv2d 64 to 3, 9 x 9, 512 x 512", _CLOSER),
    _layer("assign_columns", "Assigning 100 chosen columns of 1024 x 4096", _CLOSE),
    _layer("assign_slice", "Assigning 100 adjacent columns of 1024 x 4096", _CLOSE),
    _layer("scatter_add", "Scatter-add of 100,000 rows of 64 into 10,000", Goal(6)),
    _layer("stft", "STFT of 30 s, window 400", _CLOSE),
    _layer("large_product", "4096 x 4096 x 4096 product", Goal(tflop_per_s=380), 2 * 4096**3),
]

_DOMAINS = {
    "vision": {
        "densenet121": "DenseNet-121",
        "resnext50": "ResNeXt-50",
        "regnet_y": "RegNetY-1.6GF",
        "inception_v3": "Inception-v3",
        "shufflenet_v2": "ShuffleNetV2",
        "swin_t": "Swin-T",
        "mobilevit_s": "MobileViT-S",
        "dinov2_s": "DINOv2-S, 518 x 518",
        "deeplab_v3": "DeepLabV3 on ResNet-50",
        "unet": "U-Net",
        "style_transfer": "Style transfer",
        "csp_detector": "CSP detector",
    },
    "speech": {"wav2vec2": "wav2vec 2.0", "conformer": "Conformer", "hifigan": "HiFi-GAN"},
    "text": {
        "gpt2": "GPT-2",
        "qwen3": "Qwen3, 8 layers",
        "t5_encoder": "T5-small's encoder",
        "albert": "ALBERT-base",
        "modernbert": "ModernBERT, 9 layers",
        "clip_text": "CLIP's text encoder",
    },
    "diffusion": {
        "diffusion_unet": "Latent diffusion U-Net",
        "vae_decoder": "VAE decoder",
        "dit": "DiT-S/2",
    },
    "recurrent": {
        "crnn": "CRNN",
        "lstm_language_model": "LSTM language model",
        "gru_denoiser": "GRU speech denoiser",
    },
}


def _draw(name: str) -> bytes:
    return hashlib.sha256(f"0 {name}".encode()).digest()


# A third of each domain, drawn before any was timed. Nothing may be fitted to these, and their
# profiles are never taken. Add new networks to WIDE itself, because a longer domain draws anew.
_DRAWN = {n for names in _DOMAINS.values() for n in sorted(names, key=_draw)[: len(names) // 3]}
_ALL = [ModuleCase(n, title, n) for names in _DOMAINS.values() for n, title in names.items()]
HELD_OUT = [case for case in _ALL if case.name in _DRAWN]
WIDE = [case for case in _ALL if case.name not in _DRAWN]
