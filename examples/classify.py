"""Classifies a photo with a pretrained ResNet-18, and shows where the GPU's time goes.

usage: python classify.py [PHOTO]
"""

import logging
import sys
import time
import warnings

import onnx
import skimage.data
import timm
import torch
from PIL import Image

import pumice


def export(network: torch.nn.Module, example: torch.Tensor) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["image"],
            output_names=["logits"],
            # The optimizer of onnxscript 0.5.6 changes this network's results.
            optimize=False,
            verbose=False,
        )
    return program.model_proto


def main() -> None:
    photo = Image.open(sys.argv[1]) if sys.argv[1:] else Image.fromarray(skimage.data.chelsea())
    network = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    image = prepare(photo.convert("RGB")).unsqueeze(0)
    exported = export(network, image)

    device = pumice.device("vulkan")
    print(f"Device: {device.name}")
    if device.name.startswith("llvmpipe"):
        print("No GPU was found. This is lavapipe, a Vulkan driver that runs on the CPU.")

    start = time.perf_counter()
    module = pumice.compile(exported, device.target, precision="fp16")
    seconds = time.perf_counter() - start
    print(f"Compiled ResNet-18 to {len(module.kernels)} SPIR-V kernels in {seconds:.1f} s")

    model = device.load(module)
    feeds = {"image": image.numpy()}
    logits = torch.from_numpy(model.run(feeds)["logits"][0])

    print("\nThe photo shows:")
    labels = timm.data.ImageNetInfo()
    for probability, index in zip(*logits.softmax(0).topk(5), strict=True):
        print(f"{probability:10.1%}  {labels.index_to_description(int(index))}")

    print(f"\nOne run takes {model.benchmark(feeds).host_ms:.2f} ms.")
    print("The slowest kernels, by GPU timestamps:")
    rows = sorted(model.profile(feeds).rows, key=lambda row: row.device_us, reverse=True)
    for row in rows[:5]:
        print(f"{row.device_us:7.0f} us  {row.kernel}  ({', '.join(row.nodes)})")


if __name__ == "__main__":
    main()
