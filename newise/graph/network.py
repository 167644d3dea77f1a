"""The immutable graph that every importer produces and the engine consumes.

Shapes describe one input, with no batch axis, and tensors are flattened in row-major order.
A graph denotes a function over the reals. Where import had to round a constant, the operation
carries a bound on that error and the core charges it like any other rounding error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from newise.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Shape: TypeAlias = tuple[int, ...]
PowerKind: TypeAlias = Literal["square", "cube", "sqrt", "rsqrt", "reciprocal", "log"]
StepKind: TypeAlias = Literal["floor", "round", "sign"]
BendingKind: TypeAlias = Literal[
    "gelu", "gelu_tanh", "silu", "mish", "hard_swish", "erf", "exp", "sin", PowerKind, StepKind
]
ActivationKind: TypeAlias = Literal[
    "sigmoid", "tanh", "arctan", "relu", "elu", "softplus", BendingKind
]
Head: TypeAlias = Literal["softmax", "log_softmax"]

ROUNDOFF = 2.0**-53
"""The largest relative error of one float64 operation."""


@dataclass(frozen=True, eq=False)
class Affine:
    """Constants of y = weight·x + bias, where `bias` has one entry per output element.

    Each true weight is within `weight_error` × |stored weight| of the stored one, and each true
    bias within its entry of `bias_error`.
    """

    weight: Floats
    bias: Floats
    weight_error: float
    bias_error: Floats


@dataclass(frozen=True)
class Stencil:
    """Where a sliding window sits, as (rows, columns). Padding is before the first element."""

    kernel: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)
    dilation: tuple[int, int] = (1, 1)


@dataclass(frozen=True)
class Input:
    """The network's argument; always node 0."""


@dataclass(frozen=True, eq=False)
class Dense(Affine):
    """`weight` is [outputs, inputs] and applies to the flattened operand."""


@dataclass(frozen=True, eq=False)
class Convolution(Affine):
    """`weight` is [filters, channels / groups, rows, columns]; outside the image is zero."""

    stencil: Stencil
    groups: int


@dataclass(frozen=True, eq=False)
class Scale(Affine):
    """`weight` has one entry per element."""


@dataclass(frozen=True, eq=False)
class IndexMap:
    """Element i is the operand's flat element `source[i]`, or zero where that is −1."""

    source: Indices


@dataclass(frozen=True)
class Add:
    """The sum of two operands of one shape."""


@dataclass(frozen=True)
class MaxPool:
    """The largest element under the window, among those inside the image."""

    stencil: Stencil


@dataclass(frozen=True)
class Multiply:
    """The product of two operands of one shape, element by element.

    If `summed`, it is instead that of two stacks of matrices, (B, M, K) and (B, K, N).
    """

    summed: bool = False


@dataclass(frozen=True)
class Activation:
    """A function of each element. `leak` is ReLU's slope below zero, at most 1. ELU has α = 1."""

    kind: ActivationKind
    leak: float = 0.0


Operation: TypeAlias = (
    Input | Dense | Convolution | Scale | IndexMap | Add | MaxPool | Multiply | Activation
)


@dataclass(frozen=True, eq=False)
class Node:
    """An operation on earlier nodes. Convolution and MaxPool map (C, H, W) to (C, H, W)."""

    name: str
    operation: Operation
    operands: tuple[int, ...]
    shape: Shape
    known_range: tuple[float, float] = (-math.inf, math.inf)
    """Holds every element wherever the network is defined. Proofs trust this."""
    limit: float = math.inf
    """Where an element may be larger than this in size, the network counts as undefined."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def kind(self) -> str:
        """The operation's name, as reports print it."""
        if isinstance(self.operation, Activation):
            return "leaky relu" if self.operation.leak else self.operation.kind
        names = {IndexMap: "index map", MaxPool: "max pool"}
        return names.get(type(self.operation), type(self.operation).__name__.lower())


@dataclass(frozen=True, eq=False)
class Source:
    """Reads a network's file again, keeping every step that a runtime rounds."""

    nodes: tuple[Node, ...]
    """As they were imported. A copy of the network with other nodes is no longer that file."""
    trace: Callable[[], tuple[Node, ...]]


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Nodes in evaluation order: the first is the input and the last is the output.

    `head` is a final normalisation that the file applies to the last node. It keeps the order of
    the classes, so it is not part of the graph. `replay` runs the original file, head included,
    on inputs [count, *input_shape] and gives [count, outputs].
    """

    nodes: tuple[Node, ...]
    head: Head | None = None
    replay: Callable[[Floats], Floats] | None = None
    output_shape: Shape = ()
    """As the file gives it, where that is known. Outputs are always flat here."""
    half_inputs: NDArray[np.bool_] | bool = False
    """Whether `replay` reads each element of a flat input as a float16."""
    approximates: bool = False
    """Whether some bias's error varies with the input, so that the true function may jump."""
    tensors: tuple[Mapping[str, Shape], Mapping[str, Shape]] | None = None
    """An ONNX file's inputs and its outputs, in the order in which they are joined."""
    rounds: bool = False
    """Whether the constants' errors stand for float32's, so that no two of them need be equal."""
    source: Source | None = None

    @property
    def input_shape(self) -> Shape:
        return self.nodes[0].shape

    @property
    def output_size(self) -> int:
        return self.nodes[-1].size

    def __call__(self, inputs: Any) -> Any:
        """The symbolic outputs at symbolic inputs, for a claim."""
        if not hasattr(inputs, "_through"):
            raise InputError(
                "a network is applied only to an expression of newise.variables(lower, upper), "
                "which may have lower = upper; join several with np.stack, and to compute its "
                "outputs at points, use `replay`"
            )
        return inputs._through(self)

    def __repr__(self) -> str:
        input_shape, layers, outputs = self.input_shape, len(self.nodes) - 1, self.output_size
        return f"<Network: {input_shape=}, {layers=}, {outputs=}, head={self.head!r}>"
