"""Compiles, runs and times the hand-written kernel in blend.mlir."""

from pathlib import Path

import numpy as np

import pumice


def main() -> None:
    module = pumice.compile(Path(__file__).with_suffix(".mlir"))
    device = pumice.device("vulkan")
    model = device.load(module)

    random = np.random.default_rng(0)
    picture = random.random((1, 2, 48, 64, 4), np.float32)
    gains = random.random((2, 4), np.float32)
    feeds = {"picture": picture, "gains": gains}

    right = np.zeros_like(picture)
    right[..., :-1, :] = picture[..., 1:, :]
    expected = (picture + right) / 2 * gains[:, None, None]
    np.testing.assert_allclose(model.run(feeds)["blended"], expected, rtol=1e-6)

    print(f"The result matches NumPy's. On {device.name}:")
    print(model.profile(feeds))


if __name__ == "__main__":
    main()
