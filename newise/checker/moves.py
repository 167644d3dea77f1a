"""The ONNX operators that only move elements, be those constants or the numbers of values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx

from .basics import expect
from .network import MOST_VALUES, MOST_WEIGHTS

MOVES = {"Concat", "Constant", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Shape", "Slice"}
MOVES |= {"Split", "Squeeze", "Transpose", "Unsqueeze"}


def moved(kind: str, inputs: list[Any], options: dict[str, Any], results: int) -> list[Any]:
    def given(at: int, name: str, default: Any = None) -> Any:
        """An input, or the attribute that held it in older opsets."""
        is_input = at < len(inputs) and inputs[at] is not None
        return inputs[at].tolist() if is_input else options.get(name, default)

    x: Any = inputs[0] if inputs else None
    match kind:
        case "Constant":
            [(name, value)] = options.items()
            if name == "value":
                return [onnx.numpy_helper.to_array(value)]
            return [np.array(value, {"int": np.int64, "float": np.float32}[name[6:].rstrip("s")])]
        case "Shape":
            return [np.array(x.shape[options.get("start") : options.get("end")], np.int64)]
        case "Flatten":
            return [x.reshape(math.prod(x.shape[: options.get("axis", 1)]), -1)]
        case "Reshape":
            shape = given(1, "shape")
            expect(min(shape, default=0) >= -1, "a size is negative")
            expect(all(shape) or not options.get("allowzero"), "it leaves no elements")
            return [x.reshape([size or x.shape[at] for at, size in enumerate(shape)])]
        case "Transpose":
            return [x.transpose(options.get("perm"))]
        case "Squeeze":
            expect((axes := given(1, "axes")) != [], "its list of axes is empty")
            return [x.squeeze(axes and tuple(axes))]
        case "Unsqueeze":
            return [np.expand_dims(x, tuple(given(1, "axes")))]
        case "Concat":
            expect(sum(each.size for each in inputs) <= MOST_VALUES, "its result is too large")
            return [np.concatenate(inputs, options["axis"])]
        case "Gather":
            axis = options.get("axis", 0)
            expect(x.size // x.shape[axis] * inputs[1].size <= MOST_WEIGHTS, "it is too large")
            return [np.asarray(np.take(x, inputs[1], axis))]
        case "Split":
            axis = options.get("axis", 0)
            sizes = given(1, "split") or [x.shape[axis] // results] * results
            expect(min(sizes) > 0 and sum(sizes) == x.shape[axis], "its parts are uneven")
            return np.split(x, np.cumsum(sizes)[:-1], axis)
        case "Pad":  # Only zero is also the number of a value.
            is_plain = options.get("mode", b"constant") == b"constant" and given(3, "axes") is None
            expect(is_plain and not np.any(given(2, "value", 0)), "it does not pad with zeros")
            pads = np.reshape(given(1, "pads"), (2, x.ndim))
            expect(np.prod(pads.sum(0, float) + x.shape) <= MOST_VALUES, "its result is too large")
            return [np.pad(x, pads.T)]
        case "Slice":
            starts, ends = given(1, "starts"), given(2, "ends")
            axes, steps = given(3, "axes", range(len(starts))), given(4, "steps", [1] * len(starts))
            expect(len({axis % x.ndim for axis in axes}) == len(axes), "it names an axis twice")
            for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
                # Wherever Python and ONNX clamp the ends differently, Python leaves nothing.
                x = np.take(x, range(x.shape[axis])[start:end:step], axis)
                expect(x.size, "it leaves no elements")
    return [x]
