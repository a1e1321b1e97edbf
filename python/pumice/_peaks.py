"""Measures what a device can do at best, since Vulkan reports no rates.

Each probe is a model of one operator, which grows until it runs long enough to hide the cost of a
dispatch. So a slow device is never given a large one.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import OutOfMemoryError
from ._measurements import Peaks

if TYPE_CHECKING:
    from ._device import Device

_LONG_US = 500
_SAMPLING_S = 0.01
# The last copy overflows the largest caches, and the last product fills the largest GPUs.
_COPY_SIDES = 16, 256, 1024, 2048, 4096
_PRODUCT_SIDES = 64, 256, 1024, 2048, 4096

_measured: dict[str, Peaks] = {}


def peaks_of(device: "Device") -> Peaks:
    """Measures each kind of device once in a process."""
    key = device.target.to_json()
    if key not in _measured:
        copies = _probe(device, "Neg", np.float32, _COPY_SIDES)
        half, single = (
            _best_rate(_probe(device, "MatMul", dtype, _PRODUCT_SIDES), lambda n: 2 * n**3)
            for dtype in (np.float16, np.float32)
        )
        bandwidth = _best_rate(copies, lambda n: 8 * n**2)
        _measured[key] = Peaks(half, single, bandwidth, min(copies.values(), default=0))
    return _measured[key]


def _best_rate(times_us: dict[int, float], amount: Callable[[int], int]) -> float:
    return max((amount(side) / us / 1e3 for side, us in times_us.items() if us), default=0)


def _probe(device: "Device", operator: str, dtype: Any, sides: Iterable[int]) -> dict[int, float]:
    """Times the operator on square matrices. A device that is nearly full stops early."""
    from ._compile import compile  # That module imports this one, through _device.

    times_us: dict[int, float] = {}
    with suppress(OutOfMemoryError):
        for side in sides:
            # On zeros, a GPU would draw less power and reach higher clocks than real work does.
            x = np.resize(np.random.default_rng(0).normal(0, 0.1, 4093).astype(dtype), (side, side))
            model = device.load(compile(_model_of(operator, x), device.target))
            timing = model.benchmark({"x": x}, warm_up_s=_SAMPLING_S, duration_s=_SAMPLING_S)
            times_us[side] = 1000 * timing.device_ms
            # On a busy device, even the smallest probe is long, and says nothing of its rates.
            if times_us[side] > _LONG_US + 4 * min(times_us.values()):
                break
    return times_us


def _model_of(operator: str, x: Any) -> Any:
    from onnx import helper, numpy_helper  # Programs that only run modules are spared this import.

    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    ports = [[helper.make_tensor_value_info(name, element, x.shape)] for name in "xy"]
    weights = [numpy_helper.from_array(x, "w")] if operator == "MatMul" else []
    node = helper.make_node(operator, ["x", *(weight.name for weight in weights)], ["y"])
    graph = helper.make_graph([node], "probe", ports[0], ports[1], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
