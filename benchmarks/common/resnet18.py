"""timm's pretrained ResNet-18 in PyTorch."""

from __future__ import annotations

from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

REPOSITORY = "timm/resnet18.a1_in1k"


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(after), nn.BatchNorm2d(after)
        shortcut = nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x: Any) -> Any:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (inner + self.downsample(x)).relu()


class PoolByRelu(nn.Module):  # type: ignore[misc]
    """The 3×3 max-pool of non-negative values, for a tool that refuses windows that overlap."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.taps = nn.ModuleList()
        for geometry in (((3, 1), (2, 1), (1, 0)), ((1, 3), (1, 2), (0, 1))):
            for place in torch.eye(3):
                tap = nn.Conv2d(channels, channels, *geometry, bias=False)
                tap.weight.data = torch.eye(channels)[..., None, None] * place.reshape(geometry[0])
                self.taps.append(tap)

    def forward(self, x: Any) -> Any:
        for first, *others in (self.taps[:3], self.taps[3:]):
            largest = first(x)
            for tap in others:
                largest = largest + (tap(x) - largest).relu()
            x = largest
        return x


class ResNet18(nn.Module):  # type: ignore[misc]
    """It takes normalised images. The layers have the names under which the weights are stored."""

    def __init__(self, side: int, pool_by_relu: bool = False) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)
        self.load_state_dict(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
        self.pool = PoolByRelu(64) if pool_by_relu else nn.MaxPool2d(3, 2, 1)
        self.average = nn.AvgPool2d(side // 32) if side > 32 else nn.Identity()
        self.eval().requires_grad_(False)

    def forward(self, x: Any) -> Any:
        x = self.pool(self.bn1(self.conv1(x)).relu())
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.average(x).flatten(1))
