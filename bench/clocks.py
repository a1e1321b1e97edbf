"""Keeps a GPU's clocks steady while it is timed."""

import ctypes
from contextlib import suppress


def hold_clocks() -> None:
    """An NVIDIA GPU slows down under a light load, unless some process has a CUDA context.

    PyTorch always has one. With this, the Vulkan engines are timed at the same clocks.
    """
    with suppress(OSError):
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
