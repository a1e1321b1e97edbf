"""Replacements for the exporter's translations that differ from eager PyTorch.

Each module has one subject, and enters its operators in `tables` when it is imported.
"""

from . import (  # noqa: F401
    arithmetic,
    attention,
    complex_numbers,
    factories,
    indexing,
    layers,
    linear_algebra,
    nearest,
    pooling,
    quantized,
    recurrent,
    reductions,
    resizing,
    sampling,
    scans,
    scattering,
    searching,
    selecting,
    shapes,
    sizes,
    special,
    statistics,
    transcendental,
    vision,
)
from .tables import COMPOSITES, DECOMPOSITIONS, DISTRUSTED, TRANSLATIONS

__all__ = ["COMPOSITES", "DECOMPOSITIONS", "DISTRUSTED", "TRANSLATIONS"]
