"""Turns checked options into calls of the compiled core."""

from newise.engine.core import (
    Bounds,
    Engine,
    Entry,
    Page,
    RadiusSearch,
    Ranges,
    Slopes,
    cuda_counts,
    cuda_launcher,
    evaluate,
    instruction_sets,
    printable,
    sites,
)

__all__ = [
    "Bounds",
    "Engine",
    "Entry",
    "Page",
    "RadiusSearch",
    "Ranges",
    "Slopes",
    "cuda_counts",
    "cuda_launcher",
    "evaluate",
    "instruction_sets",
    "printable",
    "sites",
]
