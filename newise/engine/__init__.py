"""Turns checked options into calls of the compiled core."""

from newise.engine.core import (
    Bounds,
    Engine,
    RadiusSearch,
    Ranges,
    Slopes,
    cuda_launcher,
    evaluate,
    instruction_sets,
    printable,
    sites,
)

__all__ = [
    "Bounds",
    "Engine",
    "RadiusSearch",
    "Ranges",
    "Slopes",
    "cuda_launcher",
    "evaluate",
    "instruction_sets",
    "printable",
    "sites",
]
