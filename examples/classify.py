"""Classifies a photo with a pretrained ResNet-18, and shows where the GPU's time goes.

usage: python classify.py [PHOTO]
"""

import sys
import time

import skimage.data
import timm
import torch
from PIL import Image

import pumice


def main() -> None:
    photo = Image.open(sys.argv[1]) if sys.argv[1:] else Image.fromarray(skimage.data.chelsea())
    network = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    image = prepare(photo.convert("RGB")).unsqueeze(0)

    device = pumice.device("vulkan")
    print(f"Device: {device.name}")
    if device.name.startswith("llvmpipe"):
        print("No GPU was found. This is lavapipe, a Vulkan driver that runs on the CPU.")

    start = time.perf_counter()
    module = pumice.compile(network, device.target, example_inputs=(image,), precision="fp16")
    seconds = time.perf_counter() - start
    print(f"Turned ResNet-18 into {len(module.kernels)} SPIR-V kernels in {seconds:.1f} s")

    model = device.load(module)
    feeds = {"x": image.numpy()}  # As the network's forward() names it.
    [logits] = map(torch.from_numpy, model.run(feeds).values())

    print("\nThe photo shows:")
    labels = timm.data.ImageNetInfo()
    for probability, index in zip(*logits[0].softmax(0).topk(5), strict=True):
        print(f"{probability:10.1%}  {labels.index_to_description(int(index))}")

    profile = model.profile(feeds)
    print(f"\nOne run takes {profile.run_us / 1e3:.2f} ms on the device.")
    print("The slowest kernels, by GPU timestamps:")
    rows = sorted(profile.rows, key=lambda row: row.device_us, reverse=True)
    for row in rows[:5]:
        print(f"{row.device_us:7.0f} us {row.gflop_per_s:8.1f} GFLOP/s  {row.nodes[0]}")


if __name__ == "__main__":
    main()
