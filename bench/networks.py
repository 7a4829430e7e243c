"""Convolutional networks for which no trained weights are at hand."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import nn


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    """A 3 x 3 convolution, batch norm and ReLU."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    """Two convolutions."""
    return nn.Sequential(convolution(inputs, outputs, stride), convolution(outputs, outputs))


class UNet(nn.Module):  # type: ignore[misc]
    """Scores each pixel of an image of any size. Each level has half the resolution of the one before."""

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        levels = list(itertools.pairwise(widths))
        self.stem = block(3, widths[0], stride=2)
        self.down = nn.ModuleList(block(narrow, wide) for narrow, wide in levels)
        self.up = nn.ModuleList(block(narrow + wide, narrow) for narrow, wide in reversed(levels))
        self.head = nn.Sequential(
            nn.ConvTranspose2d(widths[0], widths[0], 2, stride=2), nn.ReLU(), nn.Conv2d(widths[0], classes, 1)
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """The scores, as [batch, classes, height, width] with the image's sizes rounded up to even."""
        features, skipped = self.stem(image), []
        for down in self.down:
            skipped.append(features)
            features = down(nn.functional.max_pool2d(features, 2))
        for up, skip in zip(self.up, reversed(skipped), strict=True):
            enlarged = nn.functional.interpolate(features, size=skip.shape[2:], mode="bilinear")
            features = up(torch.cat([skip, enlarged], dim=1))
        return self.head(features)


def calibrate(network: nn.Module, run: Callable[[], object]) -> None:
    """Draws the batch norms' gains and shifts, and takes their statistics from `run`, so activations stay near 1."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.uniform_(layer.bias, 0.0, 1.0)
            layer.momentum = 1.0
    network.train()
    with torch.no_grad():
        run()
    network.eval()
