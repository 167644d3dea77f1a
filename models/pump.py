"""Train pump.onnx on a made-up formula, and write its two copies and its readings."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import nn

# Speed in rpm, inlet pressure in kPa, temperature in °C, and the valve's opening.
LOWER, UPPER = np.array([[600, 80, 5, 0.1], [3000, 300, 90, 1]], np.float32)
MIDDLE, HALF_WIDTH = (UPPER + LOWER) / 2, (UPPER - LOWER) / 2
PRUNED_SHARE = 0.25

Array = NDArray[np.float32]


def flow(readings: Array) -> Array:
    """In litres a second. It rises with speed, and peaks at 40 °C."""
    speed, pressure, temperature, valve = readings.T
    warmth = 1 - 0.25 * ((temperature - 40) / 50) ** 2
    return np.asarray(speed / 300 * (0.4 + 0.6 * valve) * (pressure / 200) ** 0.25 * warmth)


def train(readings: Array) -> list[Array]:
    """Each layer's weights and then its biases."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layers = nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1)
    model, steps = nn.Sequential(*layers), 4000
    inputs = torch.from_numpy((readings - MIDDLE) / HALF_WIDTH)
    targets = torch.from_numpy(flow(readings))[:, None]
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        sparsity = 2e-4 * model[2].weight.abs().sum()  # Leaves small weights to prune.
        torch.autograd.backward(nn.functional.mse_loss(model(inputs), targets) + sparsity)
        optimizer.step()
        schedule.step()
    return [each.detach().numpy() for each in model.parameters()]


def save(parameters: list[Array], path: Path) -> None:
    names = ["middle", "half_width", "w1", "b1", "w2", "b2", "w3", "b3"]
    nodes = [
        helper.make_node("Sub", ["readings", "middle"], ["centred"]),
        helper.make_node("Div", ["centred", "half_width"], ["h0"]),
        helper.make_node("Gemm", ["h0", "w1", "b1"], ["z1"], transB=1),
        helper.make_node("Tanh", ["z1"], ["h1"]),
        helper.make_node("Gemm", ["h1", "w2", "b2"], ["z2"], transB=1),
        helper.make_node("Tanh", ["z2"], ["h2"]),
        helper.make_node("Gemm", ["h2", "w3", "b3"], ["flow"], transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "pump",
        [helper.make_tensor_value_info("readings", onnx.TensorProto.FLOAT, ["batch", 4])],
        [helper.make_tensor_value_info("flow", onnx.TensorProto.FLOAT, ["batch", 1])],
        list(map(numpy_helper.from_array, [MIDDLE, HALF_WIDTH, *parameters], names)),
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def main() -> None:
    folder = Path(__file__).parent
    readings = np.random.default_rng(0).uniform(LOWER, UPPER, (2020, 4)).astype(np.float32)
    # Spread out and clipped, so that the edges of the domain are learnt too.
    parameters = train(np.clip(MIDDLE + 1.3 * (readings[20:] - MIDDLE), LOWER, UPPER))
    np.save(folder / "pump_readings.npy", readings[:20])
    save(parameters, folder / "pump.onnx")
    halved = [each.astype(np.float16).astype(np.float32) for each in parameters]
    save(halved, folder / "pump_half.onnx")
    sizes = np.abs(parameters[2])
    parameters[2] = np.where(sizes > np.quantile(sizes, PRUNED_SHARE), parameters[2], 0)
    save(parameters, folder / "pump_pruned.onnx")


if __name__ == "__main__":
    main()
