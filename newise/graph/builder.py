"""Lowers the layers of any model format to a `Network`, making only exact simplifications."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from newise.errors import InputError
from newise.graph import network as ir
from newise.graph.limits import LARGEST_TENSOR, check_graph, check_size
from newise.graph.network import ActivationKind, Floats, Head, Indices, Network, Node, Shape
from newise.graph.noise import Noise
from newise.graph.rounded import LARGEST_WEIGHT_ERROR, Constant
from newise.graph.simplify import check_weights, finished, survivors
from newise.graph.window import Window

Numbers: TypeAlias = ArrayLike | Constant
"""Arrays are taken as exact. Compute derived weights with `Constant`, which tracks rounding."""

_LARGEST_NOISE = 2.0**-7  # of a weight. The core takes up to 0.01.


@dataclass(frozen=True)
class Tensor:
    """A node's elements, viewed in any shape of the same size; so reshaping adds no node."""

    node: int
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def indices(self) -> Indices:
        """Each element's flat position. Rearrange these to get the source of an index map."""
        return np.arange(self.size, dtype=np.int64).reshape(self.shape)


class Builder:
    """Images are (C, [[D,] H,] W). New nodes take the current `name`, or else their kind."""

    def __init__(self, input_shape: Sequence[int]) -> None:
        shape = tuple(int(size) for size in input_shape)
        if not shape or min(shape) < 1:
            raise InputError(f"the input shape {shape} holds no elements")
        self._nodes = [Node("input", ir.Input(), (), shape)]
        self.input = Tensor(0, shape)
        self.name = ""
        self.activations = 0
        self.rounds = False
        self._approximates = False
        self._elements = 0
        self._weights: dict[bytes, Floats] = {}
        self._stacks: dict[int, Sequence[Tensor]] = {}

    def node(self, index: int) -> Node:
        return self._nodes[index]

    @staticmethod
    def after(network: Network) -> tuple[Builder, Tensor]:
        """A builder that holds this network, and its outputs before any head."""
        builder = Builder(network.input_shape)
        builder._nodes, builder._approximates = list(network.nodes), network.approximates
        builder.rounds = network.rounds
        return builder, Tensor(len(network.nodes) - 1, (network.output_size,))

    def apply(self, network: Network, x: Tensor) -> Tensor:
        """Another network's outputs for x, flat and before any head."""
        self._approximates |= network.approximates
        self.rounds |= network.rounds
        tensors = [Tensor(self._stored_as(x, network.input_shape), network.input_shape)]
        for node in network.nodes[1:]:
            tensors.append(self.repeat(node, [tensors[at] for at in node.operands]))
        return self.reshape(tensors[-1], (-1,))

    def repeat(self, node: Node, operands: Sequence[Tensor]) -> Tensor:
        """A finished node's operation, on tensors that have the shapes of its own operands."""
        stored = tuple(self._stored_as(x, x.shape) for x in operands)
        index = self._append(node.operation, stored, node.shape)
        self._nodes[index] = replace(node, operands=stored)
        return Tensor(index, node.shape)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """One entry of `shape` may be −1."""
        return Tensor(x.node, np.broadcast_to(0, x.shape).reshape(shape).shape)

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return self.index_map(x, x.indices().transpose(axes))

    def index_map(self, x: Tensor, source: ArrayLike) -> Tensor:
        """A tensor shaped like `source`: the flat elements of x that it lists, and 0 for −1."""
        chosen = np.array(source, np.int64)
        if not chosen.size or chosen.min() < -1 or chosen.max() >= x.size:
            raise InputError("a selection is empty or out of range")
        operand, flat = self._behind_index_map(x, chosen.ravel())
        if parts := self._stacks.get(operand):
            part, place = np.divmod(flat, parts[0].size)
            if part.min() == part.max() >= 0:
                return self.index_map(parts[part[0]], place.reshape(chosen.shape))
        if np.array_equal(flat, np.arange(self._nodes[operand].size)):
            return Tensor(operand, chosen.shape)
        shape = chosen.shape or (1,)
        while len(shape) > 3 and shape[0] == 1:
            shape = shape[1:]
        return Tensor(self._append(ir.IndexMap(flat), (operand,), shape), chosen.shape)

    def dense(self, x: Tensor, weight: Numbers, bias: Numbers = 0.0) -> Tensor:
        """`weight` is [outputs, inputs] and applies to x flattened."""
        matrix = Constant.of(weight)
        if matrix.shape[1:] != (x.size,) or not matrix.shape[0]:
            raise InputError(f"weights of shape {matrix.shape} do not fit {x.size} inputs")
        operand, source = self._behind_index_map(x, x.indices().ravel())
        size = self._nodes[operand].size
        if operand != x.node and np.array_equal(np.sort(source[source >= 0]), np.arange(size)):
            columns = np.argsort(source)[-size:]
            matrix = matrix.rearranged(lambda array: array[:, columns])
        else:
            operand = x.node
        shape = matrix.shape[:1]
        matrix = replace(matrix, value=self._stored_once(matrix.value))
        operation = ir.Dense(*_affine(matrix, Constant.of(bias).broadcast_to(shape)))
        return Tensor(self._append(operation, (operand,), shape), shape)

    def convolution(
        self,
        x: Tensor,
        weight: Numbers,
        bias: Numbers = 0.0,
        window: Window | None = None,
        groups: int = 1,
    ) -> Tensor:
        """`weight` is [filters, channels / groups, *kernel]; `bias` has one entry per filter."""
        filters = Constant.of(weight)
        window = window or Window.of(filters.shape[2:])
        count, positions = filters.shape[0], window.positions(x.shape[1:])
        fits = filters.shape[2:] == window.kernel and filters.shape[1] * groups == x.shape[0]
        if not fits or not count or count % groups:
            raise InputError(f"filters {filters.shape} in {groups} groups do not fit {x.shape}")
        shape = (count, *positions)
        check_size(shape)
        small = count * x.size <= max(LARGEST_TENSOR, filters.value.size)
        if groups == 1 and math.prod(positions) == 1 and small:
            matrix = filters.rearranged(lambda array: _over_image(array, window, x.shape[1:]))
            return self.reshape(self.dense(x, matrix, bias), shape)
        if len(positions) == 3:
            return self._convolved_by_planes(x, filters, Constant.of(bias), window, groups)
        filters = filters.reshape((*filters.shape[:2], *window.stencil.kernel))
        biases = Constant.of(bias).reshape((-1, 1, 1)).broadcast_to(_planar(shape))
        operation = ir.Convolution(*_affine(filters, biases), window.stencil, groups)
        return self._slide(operation, x, shape)

    def max_pool(self, x: Tensor, window: Window) -> Tensor:
        counts = window.counts(x.shape[1:])
        if not counts.all():
            raise InputError("a pooling window holds nothing but padding")
        if counts.ndim == 3:  # Within each plane, and then across the planes.
            planes = self.max_pool(self.reshape(x, (-1, *x.shape[2:])), window.along(slice(1, 3)))
            lines = self.transpose(self.reshape(planes, (*x.shape[:2], -1)), (0, 2, 1))
            pooled = self.max_pool(self.reshape(lines, (-1, x.shape[1])), window.along(slice(1)))
            source = pooled.indices().reshape(x.shape[0], *counts.shape[1:], -1)
            return self.index_map(pooled, np.moveaxis(source, 3, 1))
        return self._slide(ir.MaxPool(window.stencil), x, (x.shape[0], *counts.shape))

    def sum_pool(self, x: Tensor, window: Window) -> Tensor:
        shape = (x.shape[0], 1, *window.kernel)
        check_size(shape)
        return self.convolution(x, np.ones(shape), 0.0, window, x.shape[0])

    def average_pool(self, x: Tensor, window: Window, count_padding: bool = False) -> Tensor:
        if not window.counts(x.shape[1:]).all():
            raise InputError("a pooling window holds nothing but padding")
        counts = window.counts(x.shape[1:], count_padding)
        return self.scale(self.sum_pool(x, window), Constant.of(1.0) / Constant.of(counts))

    def scale(self, x: Tensor, weight: Numbers = 1.0, bias: Numbers = 0.0) -> Tensor:
        """weight × x + bias, element by element; both are broadcast to the shape of x."""
        factors = Constant.of(weight).broadcast_to(x.shape).reshape((-1,))
        shifts = Constant.of(bias).broadcast_to(x.shape)
        if factors.is_exactly(1) and shifts.is_exactly(0):
            return x
        return self._elementwise(ir.Scale(*_affine(factors, shifts)), x)

    def batch_norm(
        self,
        x: Tensor,
        scale: Numbers,
        bias: Numbers,
        mean: Numbers,
        variance: Numbers,
        epsilon: float,
        axis: int = 0,
    ) -> Tensor:
        """scale × (x − mean) / √(variance + epsilon) + bias, with one entry per index of `axis`."""
        along = (-1,) + (1,) * (len(x.shape) - 1 - axis % len(x.shape))
        factor = Constant.of(scale) / (Constant.of(variance) + Constant.of(epsilon)).sqrt()
        shift = Constant.of(bias) - Constant.of(mean) * factor
        return self.scale(x, factor.reshape(along), shift.reshape(along))

    def activation(self, x: Tensor, kind: ActivationKind, leak: float = 0.0) -> Tensor:
        if kind not in get_args(ActivationKind) or (leak and kind != "relu"):
            raise InputError(f"the activation {kind!r} with leak {leak} is not supported")
        if not -math.inf < leak <= 1:
            raise InputError(f"a leaky ReLU's slope must be finite and at most 1, not {leak}")
        self.activations += 1
        return self._elementwise(ir.Activation(kind, float(leak)), x)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        """The sum, with NumPy's broadcasting."""
        return self._pairwise(ir.Add(), x, y)

    def multiply(self, x: Tensor, y: Tensor) -> Tensor:
        """The product, with NumPy's broadcasting. `products.product` also looks for one curve."""
        return self._pairwise(ir.Multiply(), x, y)

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        """Of two stacks of matrices, whose leading axes broadcast."""
        (rows, terms), (depth, columns) = x.shape[-2:], y.shape[-2:]
        if terms != depth:
            raise InputError(f"matrices of the shapes {x.shape} and {y.shape} do not fit")
        stack = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        count = math.prod(stack)
        operands = tuple(
            self._stored_as(self.broadcast(z, stack + z.shape[-2:]), (count, *z.shape[-2:]))
            for z in (x, y)
        )
        node = self._append(ir.Multiply(summed=True), operands, (count, rows, columns))
        return Tensor(node, (*stack, rows, columns))

    def known(self, x: Tensor, least: float = -math.inf, most: float = math.inf) -> Tensor:
        """x itself, which for a reason that lines cannot see never leaves this range."""
        self._nodes[x.node] = replace(self._nodes[x.node], known_range=(least, most))
        return x

    def gap(self, most: float | Floats) -> Constant:
        """A bias that stands for an error of up to this size, which may vary with the input."""
        self._approximates |= bool(most)
        return Constant(np.zeros(()), np.array(most))

    def noisy(self, x: Tensor, noise: Noise) -> Tensor:
        node = noise.after(x.node, self._nodes[x.node])
        copy = self.repeat(replace(node, name=self.name or node.name), [Tensor(x.node, node.shape)])
        return Tensor(copy.node, x.shape)

    def constant(self, value: Numbers) -> Tensor:
        """For an operand that must be a tensor."""
        numbers = Constant.of(value)
        return self.scale(self.index_map(self.input, np.full(numbers.shape, -1)), bias=numbers)

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        check_size(shape)
        source = np.broadcast_to(x.indices(), shape)
        return Tensor(x.node, shape) if source.size == x.size else self.index_map(x, source)

    def concat(self, parts: Sequence[Tensor | Constant], axis: int = 0) -> Tensor:
        """Join parts, at least one of them a tensor, as a sum of zero-filled index maps."""

        def placed(index: int, array: Any, fill: int) -> Any:
            blanks = [np.full(part.shape, fill) for part in parts]
            return np.concatenate([*blanks[:index], array, *blanks[index + 1 :]], axis)

        check_size([sum(math.prod(part.shape) for part in parts)])
        terms, shift = [], Constant.of(0.0)
        for index, part in enumerate(parts):
            if isinstance(part, Tensor):
                terms.append(self.index_map(part, placed(index, part.indices(), -1)))
            else:
                shift += Constant(placed(index, part.value, 0), placed(index, part.error, 0))
        return self.scale(reduce(self.add, terms), bias=shift)

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        """Parts of one shape, along a new first axis. A selection from one reads only that one."""

        def joined(run: Sequence[Tensor]) -> Tensor:
            half = len(run) // 2  # Joining by halves keeps the sum of the nodes' sizes small.
            if not half:
                return self.reshape(run[0], (1, *run[0].shape))
            return self.concat([joined(run[:half]), joined(run[half:])])

        whole = joined(parts)
        if len(parts) > 1:
            self._stacks[whole.node] = parts
        return whole

    def finish(
        self,
        output: Tensor,
        head: Head | None = None,
        replay: Callable[[Floats], Floats] | None = None,
    ) -> Network:
        """The network that computes `output`. It has at least one node after its input."""
        last = output.node or self._append(
            ir.IndexMap(output.indices().ravel()), (0,), (output.size,)
        )
        nodes = finished(self._nodes, last)
        check_weights(nodes, _LARGEST_NOISE if self.rounds else LARGEST_WEIGHT_ERROR)
        return Network(
            nodes, head, replay, output.shape, approximates=self._approximates, rounds=self.rounds
        )

    def kept(self, output: Tensor) -> list[int]:
        """The node behind each of those that `finish` gives for this output."""
        return survivors(self._nodes, output.node)

    def _append(self, operation: ir.Operation, operands: tuple[int, ...], shape: Shape) -> int:
        node = Node(self.name, operation, operands, tuple(int(size) for size in shape))
        self._elements += node.size
        check_size(node.shape)
        check_graph(len(self._nodes), self._elements)
        self._nodes.append(replace(node, name=self.name or node.kind))
        return len(self._nodes) - 1

    def _elementwise(self, operation: ir.Operation, x: Tensor) -> Tensor:
        return Tensor(self._append(operation, (x.node,), self._nodes[x.node].shape), x.shape)

    def _pairwise(self, operation: ir.Operation, x: Tensor, y: Tensor) -> Tensor:
        shape = np.broadcast_shapes(x.shape, y.shape)
        x, y = self.broadcast(x, shape), self.broadcast(y, shape)
        stored = max(self._nodes[x.node].shape, self._nodes[y.node].shape, key=len)
        operands = (self._stored_as(x, stored), self._stored_as(y, stored))
        return Tensor(self._append(operation, operands, stored), shape)

    def _stored_once(self, weight: Floats) -> Floats:
        """Equal matrices, as in the steps of a sequence, become one array, here and in the core."""
        weight = np.ascontiguousarray(weight)
        known = self._weights.setdefault(weight[0].tobytes(), weight)
        return known if known is weight or np.array_equal(known, weight) else weight

    def _convolved_by_planes(
        self, x: Tensor, filters: Constant, bias: Constant, window: Window, groups: int
    ) -> Tensor:
        """In 3-D. Each plane of the result is a group, whose channels are the planes it reads."""
        taps, count = window.taps(x.shape[1:])[0], filters.shape[0]
        check_size([x.shape[0], *taps.shape, *x.shape[2:]])
        check_size([len(taps), *filters.shape])
        padded = np.pad(x.indices(), ((0, 0), (0, 1), (0, 0), (0, 0)), constant_values=-1)
        source = padded[:, np.where((taps >= 0) & (taps < x.shape[1]), taps, -1)].swapaxes(0, 1)
        flat = filters.reshape((count, -1, *window.kernel[1:]))
        planes = self.convolution(
            self.index_map(x, source.reshape(-1, *x.shape[2:])),
            flat.rearranged(lambda array: np.tile(array, (len(taps), 1, 1, 1))),
            bias.broadcast_to((len(taps), count)).reshape((-1,)),
            window.along(slice(1, 3)),
            groups * len(taps),
        )
        return self.transpose(self.reshape(planes, (-1, count, *planes.shape[1:])), (1, 0, 2, 3))

    def _slide(self, operation: ir.Operation, x: Tensor, shape: Shape) -> Tensor:
        image = self._stored_as(x, _planar(x.shape))
        return Tensor(self._append(operation, (image,), _planar(shape)), shape)

    def _stored_as(self, x: Tensor, shape: Shape) -> int:
        """A node that holds the elements of x and has exactly this shape."""
        if self._nodes[x.node].shape == shape:
            return x.node
        operand, source = self._behind_index_map(x, x.indices().ravel())
        return self._append(ir.IndexMap(source), (operand,), shape)

    def _behind_index_map(self, x: Tensor, source: Indices) -> tuple[int, Indices]:
        """Restate a selection from x as one from a node that is not an index map."""
        node = self._nodes[x.node]
        if isinstance(node.operation, ir.IndexMap):
            return node.operands[0], np.where(source < 0, -1, node.operation.source[source])
        return x.node, source


def _affine(weight: Constant, bias: Constant) -> tuple[Floats, Floats, float, Floats]:
    return weight.value, bias.value.flatten(), weight.relative_error(), bias.error.flatten()


def _planar(shape: Shape) -> Shape:
    return shape if len(shape) == 3 else (shape[0], 1, shape[1])


def _over_image(filters: Floats, window: Window, image: Shape) -> Floats:
    """The matrix of a convolution whose window has a single position."""
    taps = [axis[0] for axis in window.taps(image)]
    inside = [(axis >= 0) & (axis < size) for axis, size in zip(taps, image, strict=True)]
    pixels = np.ix_(*(axis[kept] for axis, kept in zip(taps, inside, strict=True)))
    matrix = np.zeros((*filters.shape[:2], *image))
    matrix[(..., *pixels)] = filters[(..., *np.ix_(*inside))]
    return matrix.reshape(len(filters), -1)
