"""What a VNN-LIB 2.0 file declares about its networks."""

from __future__ import annotations

import math
from dataclasses import dataclass

from newise.graph.network import Shape


@dataclass(frozen=True)
class DeclaredTensor:
    name: str
    element_type: str
    shape: Shape
    onnx_name: str | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def heading(self) -> str:
        """As it stands above the tensor's values in an assignment."""
        return f"{self.name} {self.element_type} {_bracketed(self.shape)}"

    def element(self, at: int) -> str:
        """The name of an element, from its row-major position."""
        indices: list[int] = []
        for size in reversed(self.shape):
            at, index = divmod(at, size)
            indices.insert(0, index)
        return self.name + (_bracketed(tuple(indices)) if indices else "")


@dataclass(frozen=True)
class DeclaredNetwork:
    name: str
    inputs: tuple[DeclaredTensor, ...]
    outputs: tuple[DeclaredTensor, ...]
    equal_to: str | None = None
    """The name of an earlier network that is the very same model."""


def _bracketed(numbers: tuple[int, ...]) -> str:
    return f"[{','.join(map(str, numbers))}]"
