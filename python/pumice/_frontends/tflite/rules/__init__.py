"""A rule for each TensorFlow Lite operator. Importing this package registers them all."""

from . import (  # noqa: F401
    control,
    detection,
    elementwise,
    indexing,
    mediapipe,
    pooling,
    products,
    recurrent,
    reductions,
    resizing,
    shapes,
    signals,
    slicing,
)
