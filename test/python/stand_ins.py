"""Tiny models and inputs, under the names that the manual's examples use."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import onnx

import language_models
import pumice
import tflite_files
from graphs import parse
from matching import open_device
from stateful import draw, with_weights

IMAGE = draw(1, 3, 224, 224)
PROMPT = np.array([[3, 1, 4, 1, 5]])

RESNET = with_weights(
    """main(float[1, 3, 224, 224] image) => (float[1, 1000] logits) {
        pooled = GlobalAveragePool(image)
        flat = Flatten(pooled)
        features = MatMul(flat, w)
        ["/fc/MatMul"] logits = MatMul(features, head)
    }""",
    w=draw(3, 16),
    head=draw(16, 1000),
)

# The examples tune this one until no candidate is left, so it has one kernel with few of them.
MODEL = parse("""main(float[4] x) => (float[4] y) {
    ["/encoder/norm/Mul"] squares = Mul(x, x)
    ["/head/Exp"] y = Exp(squares)
}""")

MINILM = with_weights(
    """main(int64[batch_size, sequence_length] input_ids)
            => (float[batch_size, sequence_length, 4] embeddings) {
        embeddings = Gather(table, input_ids)
    }""",
    table=draw(8, 4),
)

LSTM = parse("""main(float[4] x, float[4] h, float[4] c)
        => (float[4] y, float[4] next_h, float[4] next_c) {
    next_c = Add(c, x)
    next_h = Tanh(next_c)
    y = Add(h, x)
}""")

DECODER = with_weights(
    """main(int64[batch, seq] input_ids, float[batch, past, 4] past_key)
            => (float[batch, 1, 4] logits, float[batch, ?, 4] present_key) <int64[1] axes = {1}> {
        key = Gather(table, input_ids)
        present_key = Concat<axis=1>(past_key, key)
        logits = ReduceSum(present_key, axes)
    }""",
    table=draw(8, 4),
)

# The product needs a mask that is as long as the cache.
LLAMA = with_weights(
    """main(int64[batch_size, sequence_length] input_ids,
            int64[batch_size, total_sequence_length] attention_mask,
            float[batch_size, past_sequence_length, 4] past_key)
            => (float[batch_size, ?, 4] logits, float[batch_size, ?, 4] present_key) {
        key = Gather(table, input_ids)
        present_key = Concat<axis=1>(past_key, key)
        mask = Cast<to=1>(attention_mask)
        logits = MatMul(mask, present_key)
    }""",
    table=draw(8, 4),
)

ENCODER = with_weights(
    "main(int64[1, 5] input_ids) => (float[1, 5, 4] hidden) { hidden = Gather(table, input_ids) }",
    table=draw(8, 4),
)

TRANSLATOR = with_weights(
    """main(int64[1, 1] input_ids, float[1, 5, 4] memory) => (float[1, 5, 4] logits) {
        token = Gather(table, input_ids)
        logits = Mul(memory, token)
    }""",
    table=draw(8, 4),
)

MODELS = {
    "encoder.onnx": ENCODER,
    "translator.onnx": TRANSLATOR,
    "resnet50.onnx": RESNET,
    "model.onnx": MODEL,
    "minilm.onnx": MINILM,
    "lstm.onnx": LSTM,
    "decoder.onnx": DECODER,
    "llama.onnx": LLAMA,
}


@cache
def resnet_module() -> pumice.Module:
    return pumice.compile(RESNET)


def write_tflite(path: Path) -> None:
    net = tflite_files.Net()
    image = net.x(1, 224, 224, 3, open_axes=(0,))
    net.sign("serving_default", {"image": image}, {"colors": net("MEAN", image, [1, 2])})
    net.save(path)


def write_files(folder: Path) -> None:
    for name, model in MODELS.items():
        onnx.save(model, folder / name)
    resnet_module().save(folder / "resnet50.pumice")
    write_tflite(folder / "model.tflite")
    np.save(folder / "photo.npy", IMAGE)
    np.savez(folder / "tokens.npz", input_ids=np.ones((1, 128), np.int64))


def make_net() -> object:
    from torch import nn

    class Net(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.head = nn.Linear(3, 4)

        def forward(self, x):
            return self.head(x.mean((2, 3)))

    return Net()


def make_checkpoint() -> Path:
    network = language_models.make_network("llama", num_hidden_layers=1)
    return language_models.save_with_tokenizer(network, Path("checkpoint"))


# What an example may use without defining it. Each is made only for a page that needs it.
NAMES: dict[str, Callable[[], object]] = {
    "pumice": lambda: pumice,
    "device": lambda: open_device("vulkan"),
    "model": lambda: open_device("vulkan").load(resnet_module()),
    "image": lambda: IMAGE,
    "camera": lambda: [IMAGE] * 3,
    "show": lambda: print,
    "prompt": lambda: PROMPT,
    "token": lambda: PROMPT[:, :1],
    "net": make_net,
    "checkpoint": make_checkpoint,
}
