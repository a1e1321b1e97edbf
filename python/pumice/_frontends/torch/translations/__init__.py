"""Replacements for the exporter's translations that differ from eager PyTorch.

Each module has one subject, and enters its operators in `tables` when it is imported.
"""

from . import (  # noqa: F401
    arithmetic,
    attention,
    factories,
    indexing,
    layers,
    nearest,
    pooling,
    recurrent,
    reductions,
    resizing,
    scattering,
    searching,
    shapes,
    sizes,
    transcendental,
)
from .tables import DECOMPOSITIONS, DISTRUSTED, TRANSLATIONS

__all__ = ["DECOMPOSITIONS", "DISTRUSTED", "TRANSLATIONS"]
