"""Small models for stored proofs, and a way to take such a file apart and put it together."""

import io
import json
import zipfile
from itertools import pairwise

import numpy as np

from newise.certificates.steps import encoded
from newise.checker.files import steps_in
from support.onnx_models import Graph


def dense(curve, widths=(6, 12, 10, 4), seed=0):
    graph = Graph([1, widths[0]], seed=seed)
    x = "x"
    for at, (inputs, outputs) in enumerate(pairwise(widths)):
        x = getattr(graph, curve)(x) if at else x
        x = graph.Gemm(
            x, 2 * graph.normal(outputs, inputs) / inputs**0.5, graph.normal(outputs) / 4, transB=1
        )
    return graph


def residual(curve, seed=0):
    """With batch normalisation whose factors have both signs, both pools, and a final softmax."""
    graph, act = Graph([1, 2, 6, 6], seed=seed), lambda x: getattr(graph, curve)(x)
    x = graph.Conv("x", graph.normal(3, 2, 3, 3) / 3, graph.normal(3) / 4, pads=[1] * 4)
    x = graph.MaxPool(act(x), kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 0, 0])
    y = graph.Conv(x, graph.normal(3, 3, 3, 3) / 4, pads=[1] * 4)
    y = graph.BatchNormalization(y, [1.0, -1.5, 0.5], *graph.normal(2, 3) / 4, [1.0, 2.0, 0.5])
    y = graph.Conv(act(y), graph.normal(3, 3, 1, 1))
    x = graph.AveragePool(act(graph.Add(x, y)), kernel_shape=[2, 2])
    graph.Softmax(graph.MatMul(graph.Flatten(x), graph.normal(12, 3)))
    return graph


def an_input(network, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, (1, *network.input_shape))


def box_property(lower, upper, outputs, unwanted):
    lines = [f"(declare-const X_{at} Real)" for at in range(len(lower))]
    lines += (f"(declare-const Y_{at} Real)" for at in range(outputs))
    for at, (low, high) in enumerate(zip(lower, upper, strict=True)):
        lines.append(f"(assert (>= X_{at} {low})) (assert (<= X_{at} {high}))")
    return "\n".join([*lines, f"(assert {unwanted})"])


class Stored:
    """`steps` has a list for each case, whose arrays may be changed."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.parts = {name: archive.read(name) for name in archive.namelist()}
        self.header = json.loads(self.parts.pop("proof.json"))
        self.steps = []
        while (raw := self.parts.pop(f"steps/{len(self.steps)}", None)) is not None:
            read = steps_in(io.BytesIO(raw))
            self.steps.append([(name, [each.copy() for each in arrays]) for name, arrays in read])

    @property
    def names(self):
        return [name for steps in self.steps for name, _ in steps]

    def save(self, path, **parts):
        steps = {f"steps/{at}": b"".join(encoded(each)) for at, each in enumerate(self.steps)}
        with zipfile.ZipFile(path, "w") as archive:
            whole = self.parts | steps | {"proof.json": json.dumps(self.header)} | parts
            for name, content in whole.items():
                archive.writestr(name, content)
        return path
