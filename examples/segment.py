"""Cuts the person out of a photo with MediaPipe's selfie segmentation, a TensorFlow Lite model.

usage: python segment.py selfie_segmentation.tflite OUTPUT.png [PHOTO]

The model is in the wheel of mediapipe 0.10.21, under mediapipe/modules/selfie_segmentation.
"""

import sys

import numpy as np
import skimage.data
from PIL import Image

import pumice


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    photo = Image.open(sys.argv[3]) if sys.argv[3:] else Image.fromarray(skimage.data.astronaut())
    photo = photo.convert("RGB")

    device = pumice.device("vulkan")
    module = pumice.compile(sys.argv[1], device.target, precision="fp16")

    # The input is NHWC, as in the file, so a photo's pixels need no transposing.
    [(name, port)] = module.inputs.items()
    _, height, width, _ = port.shape
    pixels = np.asarray(photo.resize((width, height)), np.float32) / 255
    [mask] = device.load(module).run({name: pixels[np.newaxis]}).values()

    photo.putalpha(Image.fromarray(np.uint8(mask[0, :, :, 0] * 255)).resize(photo.size))
    photo.save(sys.argv[2])
    print(f"The person covers {mask.mean():.0%} of the photo. Wrote {sys.argv[2]}")


if __name__ == "__main__":
    main()
