"""Symbolic arrays. NumPy does the indexing and broadcasting, on arrays of exact elements."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from newise.arithmetic import standard_arithmetic
from newise.errors import InputError
from newise.graph.network import Network, Shape
from newise.properties import symbols
from newise.properties.formulas import HIGHEST_DEGREE, Polynomial, arithmetic
from newise.properties.symbols import (
    Application,
    Comparison,
    Free,
    Largest,
    Output,
    Symbol,
    Truth,
    constant,
    difference,
    joined,
    largest,
    negated,
    total,
)

Items: TypeAlias = NDArray[np.object_]
Axis: TypeAlias = int | tuple[int, ...] | None
_Self = TypeVar("_Self", bound="_Symbolic")

_BRACKETS = "a claim is a comparison, which beside & or | needs brackets: (0 <= x) & (x <= 1)"


def exact(value: Any) -> Fraction:
    """The very number that a float, or any other real, stands for."""
    if isinstance(value, numbers.Integral | np.bool_):
        return Fraction(int(value))
    try:
        return Fraction(*value.as_integer_ratio())
    except (AttributeError, OverflowError, ValueError):
        raise InputError(f"expected a finite number, not {value!r:.60}") from None


def each(function: Callable[..., Any], *operands: Any) -> Items:
    """Element by element, with broadcasting."""
    arrays = [np.asarray(operand, object) for operand in operands]
    try:
        arrays = list(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = " and ".join(str(list(array.shape)) for array in arrays)
        raise InputError(f"the shapes {shapes} cannot be broadcast together") from None
    results = map(function, *(array.flat for array in arrays))
    return np.fromiter(results, object, arrays[0].size).reshape(arrays[0].shape)


class _Symbolic(NDArrayOperatorsMixin):
    """Every operator arrives at `__array_ufunc__`, whichever side this array is on."""

    def __init__(self, items: Any) -> None:
        self._items: Items = np.asarray(items, object)

    @classmethod
    @standard_arithmetic
    def _of(cls: type[_Self], operand: Any) -> _Self:
        if isinstance(operand, cls):
            return operand
        return cls(each(cls._element, cls._plain(operand)))

    @staticmethod
    def _element(value: Any) -> Any:
        raise NotImplementedError

    @staticmethod
    def _plain(operand: Any) -> Any:
        if isinstance(operand, Claim):
            raise InputError("expected numbers, not a claim; join claims with &, | and ~")
        if isinstance(operand, Expression):
            raise InputError(f"expected a claim, not numbers; {_BRACKETS}")
        return operand

    @property
    def shape(self) -> Shape:
        return self._items.shape

    @property
    def ndim(self) -> int:
        return self._items.ndim

    @property
    def size(self) -> int:
        return self._items.size

    @property
    def T(self: _Self) -> _Self:
        return self.transpose()

    def reshape(self: _Self, *shape: Any) -> _Self:
        return type(self)(self._items.reshape(*shape))

    def transpose(self: _Self, *axes: Any) -> _Self:
        return type(self)(self._items.transpose(*axes))

    def squeeze(self: _Self, axis: Axis = None) -> _Self:
        return type(self)(self._items.squeeze(axis))

    def ravel(self: _Self) -> _Self:
        return type(self)(self._items.ravel())

    def flatten(self: _Self) -> _Self:
        return type(self)(self._items.flatten())

    def copy(self: _Self) -> _Self:
        return type(self)(self._items.copy())

    __copy__ = copy

    def __deepcopy__(self: _Self, memo: Any) -> _Self:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        # Another process numbers its symbols anew, and would take these for its own.
        raise InputError("a symbolic array cannot be pickled; pass on the function that makes it")

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self: _Self) -> Iterator[_Self]:
        return map(type(self), self._items)

    def __getitem__(self: _Self, index: Any) -> _Self:
        return type(self)(self._items[index])

    def __setitem__(self, index: Any, values: Any) -> None:
        self._items[index] = self._of(values)._items[()]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of shape {self.shape}>"

    def __bool__(self) -> NoReturn:
        raise InputError(
            "a symbolic array is neither true nor false: write &, | and ~ for and, or and not, "
            "(a <= x) & (x <= b) for a <= x <= b, and np.maximum(a, b) for max(a, b)"
        )

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise InputError(
            "a symbolic array has no values, so it cannot be an index or part of a plain array; "
            "join symbolic arrays with np.stack or np.concatenate"
        )

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **keywords: Any
    ) -> Any:
        if method != "__call__" or ufunc not in _UFUNCS or keywords:
            _refuse(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}")
        result = _UFUNCS[ufunc](*operands)
        if out is None:
            return result
        if not isinstance(out[0], _Symbolic):
            raise InputError("a plain array cannot hold symbols: write a = a + x for a += x")
        if not out[0].ndim:  # Like one of NumPy's scalars, it is replaced and not changed.
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function in _REARRANGEMENTS:
            return self._rearranged(function, *arguments, **keywords)
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](*arguments, **keywords)
        if function in (np.shape, np.ndim, np.size):
            return function(self._items, *arguments[1:], **keywords)
        _refuse(function.__name__)

    def _rearranged(self, function: Any, first: Any, *others: Any, **keywords: Any) -> Any:
        is_list = isinstance(first, list | tuple)
        items = [self._of(part)._items for part in first] if is_list else self._of(first)._items
        return type(self)(np.array(function(items, *others, **keywords), object))

    def _reduced(self, join: Callable[[Any], Any], axis: Axis, keepdims: bool) -> Items:
        """`join` is given each list of elements along these axes."""
        shape = np.zeros(self.shape, bool).any(axis=axis, keepdims=keepdims).shape
        axes = range(self.ndim) if axis is None else np.atleast_1d(axis).tolist()
        length = math.prod(self.shape[at] for at in axes)
        last = np.moveaxis(self._items, axes, range(-len(axes), 0))
        rows = last.reshape(math.prod(shape), length).tolist()
        return np.fromiter(map(join, rows), object, len(rows)).reshape(shape)


class Expression(_Symbolic):
    """An array of numbers that depend on variables. Comparing it gives a `Claim`."""

    @staticmethod
    def _element(value: Any) -> Polynomial:
        return constant(exact(value))

    def sum(self, axis: Axis = None, *, keepdims: bool = False) -> Expression:
        return Expression(self._reduced(total, axis, keepdims))

    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> Expression:
        def average(terms: list[Polynomial]) -> Polynomial:
            return arithmetic("/", [total(terms), constant(Fraction(len(_some(terms))))])

        return Expression(self._reduced(average, axis, keepdims))

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Expression:
        return Expression(self._reduced(lambda row: largest(_some(row)), axis, keepdims))

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Expression:
        return _minus(_minus(self).max(axis, keepdims=keepdims))

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Expression:
        """As in NumPy, a tie goes to the first."""
        rows = self._reduced(lambda row: largest(_some(row), is_position=True), axis, keepdims)
        return Expression(rows)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Expression:
        return _minus(self).argmax(axis, keepdims=keepdims)

    def clip(self, lower: Any, upper: Any) -> Expression:
        raised = self if lower is None else _maximum(self, lower)
        return raised if upper is None else _minimum(raised, upper)

    def _through(self, network: Network) -> Expression:
        """`network(self)`, for one input or for several along a first axis."""
        wanted, outputs = network.input_shape, network.output_size
        shape = network.output_shape if network.output_shape else (outputs,)
        if self.shape[1:] == wanted and self.shape != wanted:
            shape = (len(self), *shape)
        elif _long(self.shape) not in (_long(wanted), (math.prod(wanted),)):
            raise InputError(
                f"the model takes inputs of shape {list(wanted)}, not {list(self.shape)}"
            )
        _check_no_outputs(self._items.ravel().tolist(), set())
        rows = self._items.reshape(-1, math.prod(wanted)).tolist()
        applications = [Application(network, tuple(row)) for row in rows]
        results = [Symbol.of(Output(a, at)).alone for a in applications for at in range(outputs)]
        return Expression(np.array(results, object).reshape(shape))


class Claim(_Symbolic):
    """An array of statements about variables. As a whole, it says that all of them hold."""

    @staticmethod
    def _element(value: Any) -> Truth:
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"expected a claim, not {value!r:.60}; {_BRACKETS}")
        return joined(bool(value), [])

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Claim:
        return Claim(self._reduced(partial(joined, True), axis, keepdims))

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Claim:
        return Claim(self._reduced(partial(joined, False), axis, keepdims))

    def implies(self, conclusion: Any) -> Claim:
        return _joined(False, _not(self), conclusion)


def polynomials_of(expression: Any) -> Items:
    return Expression._of(expression)._items


def truths_of(claim: Any) -> Items:
    return Claim._of(claim)._items


def truth_of(claims: Any) -> Truth:
    """That every element holds, of a claim or of each in a list."""
    if isinstance(claims, list | tuple):
        return joined(True, map(truth_of, claims))
    return joined(True, truths_of(claims).ravel().tolist())


def _long(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _some(elements: list[Polynomial]) -> list[Polynomial]:
    if not elements:
        raise InputError("an empty array has no mean, and no largest or least element")
    return elements


def _check_no_outputs(inputs: Sequence[Polynomial], checked: set[Largest]) -> None:
    for meaning in (symbol.meaning for one in inputs for symbol in symbols.symbols_in(one)):
        if isinstance(meaning, Output):
            raise InputError(
                "a network's input cannot depend on a network's output; join the two in one model"
            )
        if not isinstance(meaning, Free) and meaning not in checked:
            checked.add(meaning)
            _check_no_outputs(meaning.options, checked)


def _refuse(name: str) -> NoReturn:
    raise InputError(
        f"numpy.{name} is not supported on symbolic arrays, or not with these arguments; claims "
        "are made of sums, products, abs, max, min, argmax and comparisons"
    )


def _numeric(function: Callable[..., Polynomial], *operands: Any) -> Expression:
    return Expression(each(function, *map(polynomials_of, operands)))


def _arithmetic(operator: str, *operands: Any) -> Expression:
    return _numeric(lambda *elements: arithmetic(operator, elements), *operands)


_minus = partial(_arithmetic, "-")


def _maximum(one: Any, other: Any) -> Expression:
    return _numeric(lambda *options: largest(options), one, other)


def _minimum(one: Any, other: Any) -> Expression:
    return _minus(_maximum(_minus(one), _minus(other)))


def _absolute(operand: Any) -> Expression:
    return _maximum(operand, _minus(operand))


def _power(base: Polynomial, exponent: Polynomial) -> Polynomial:
    times = exponent.get(None, 0)
    if not symbols.is_constant(exponent) or times not in range(HIGHEST_DEGREE + 1):
        raise InputError(
            f"an exponent must be a whole number from 0 to {HIGHEST_DEGREE}; "
            "for a root, raise the other side to a power"
        )
    return arithmetic("*", [constant(Fraction(1)), *[base] * int(times)])


def _matmul(left: Any, right: Any) -> Expression:
    one, other = polynomials_of(left), polynomials_of(right)
    if not (one.ndim and other.ndim) or one.shape[-1] != other.shape[-min(2, other.ndim)]:
        raise InputError(f"@ cannot multiply the shapes {list(one.shape)} and {list(other.shape)}")
    if other.ndim > 1:  # Each row meets each column.
        one, other = one[..., None, :], other.swapaxes(-1, -2)
        other = other[..., None, :, :] if one.ndim > 2 else other
    products = each(lambda a, b: arithmetic("*", [a, b]) if a and b else {}, one, other)
    return Expression(products).sum(-1)


def _compared(relation: str, left: Any, right: Any) -> Claim:
    if relation in ("=", "distinct") and Claim in (type(left), type(right)):
        # As two implications, its negation is an `or` of two clauses.
        one, other = Claim._of(left), Claim._of(right) if relation == "=" else _not(right)
        return _joined(True, one.implies(other), other.implies(one))
    sides = polynomials_of(left), polynomials_of(right)
    return Claim(each(lambda one, other: Comparison(relation, difference(one, other)), *sides))


def _joined(needs_all: bool, *operands: Any) -> Claim:
    return Claim(each(lambda *parts: joined(needs_all, parts), *map(truths_of, operands)))


def _not(operand: Any) -> Claim:
    return Claim(each(negated, truths_of(operand)))


def _where(mask: Any, one: Any, other: Any) -> Expression:
    if isinstance(mask, _Symbolic):
        raise InputError("the condition of numpy.where must be a plain array; use `implies`")
    return Expression(np.where(mask, polynomials_of(one), polynomials_of(other)))


def _norm(x: Expression, ord: float | None = None, axis: int | None = None) -> Expression:
    if ord not in (1, math.inf) or (axis is None and x.ndim != 1):
        raise InputError(
            "numpy.linalg.norm is supported for vectors, with ord=1 or np.inf; for the 2-norm, "
            "compare (x ** 2).sum() with the other side's square"
        )
    return _absolute(x).sum(axis) if ord == 1 else _absolute(x).max(axis)


def _dot(left: Any, right: Any) -> Expression:
    return _matmul(left, right) if max(map(np.ndim, (left, right))) <= 2 else _refuse("dot")


def _append(first: Any, rest: Any, axis: int | None = None) -> Any:
    return np.concatenate([first, rest], axis)


def _method(kind: type[_Symbolic], name: str) -> Callable[..., Any]:
    return lambda first, *others, **keywords: getattr(kind._of(first), name)(*others, **keywords)


_UFUNCS: dict[np.ufunc, Callable[..., _Symbolic]] = {
    np.add: partial(_arithmetic, "+"),
    np.positive: partial(_arithmetic, "+"),
    np.subtract: _minus,
    np.negative: _minus,
    np.multiply: partial(_arithmetic, "*"),
    np.true_divide: partial(_arithmetic, "/"),
    np.power: partial(_numeric, _power),
    np.square: lambda base: _numeric(_power, base, 2),
    np.matmul: _matmul,
    np.absolute: _absolute,
    np.maximum: _maximum,
    np.minimum: _minimum,
    np.less: partial(_compared, "<"),
    np.less_equal: partial(_compared, "<="),
    np.greater: partial(_compared, ">"),
    np.greater_equal: partial(_compared, ">="),
    np.equal: partial(_compared, "="),
    np.not_equal: partial(_compared, "distinct"),
    **dict.fromkeys([np.bitwise_and, np.logical_and], partial(_joined, True)),
    **dict.fromkeys([np.bitwise_or, np.logical_or], partial(_joined, False)),
    **dict.fromkeys([np.invert, np.logical_not], _not),
    **dict.fromkeys(
        [np.bitwise_xor, np.logical_xor], lambda a, b: _compared("distinct", Claim._of(a), b)
    ),
}
_FUNCTIONS: dict[Any, Callable[..., _Symbolic]] = {
    **{
        getattr(np, name): _method(Expression, name)
        for name in ("sum", "mean", "max", "min", "argmax", "argmin", "clip")
    },
    np.all: _method(Claim, "all"),
    np.any: _method(Claim, "any"),
    np.append: _append,
    np.dot: _dot,
    np.where: _where,
    np.linalg.norm: _norm,
}
_REARRANGEMENTS = {
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.delete, np.take, np.repeat, np.tile),
    *(np.reshape, np.ravel, np.transpose, np.moveaxis, np.swapaxes, np.squeeze, np.expand_dims),
    *(np.broadcast_to, np.flip, np.roll, np.copy),
}
