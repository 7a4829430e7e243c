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


class Receptive(nn.Module):  # type: ignore[misc]
    """The mean of three chains of residual, dilated convolutions along time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.chains = nn.ModuleList(
            nn.ModuleList(nn.Conv1d(width, width, taps, dilation=gap, padding=gap * (taps // 2)) for gap in gaps)
            for taps, gaps in [(3, (1, 2)), (5, (2, 6)), (7, (3, 12))]
        )

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        """A signal of the same shape."""
        results = []
        for chain in self.chains:
            result = signal
            for layer in chain:
                result = result + layer(nn.functional.leaky_relu(result, 0.1))
            results.append(result)
        return sum(results[1:], results[0]) / len(results)


def vocoder(features: int, width: int, rates: Sequence[int]) -> nn.Module:
    """Turns frames of features into sound, as the generator of HiFi-GAN does."""
    layers = [nn.Conv1d(features, width, 7, padding=3)]
    for rate in rates:
        lengthen = nn.ConvTranspose1d(width, width // 2, 2 * rate, rate, rate // 2)
        width //= 2
        layers += [nn.LeakyReLU(0.1), lengthen, Receptive(width)]
    return nn.Sequential(*layers, nn.LeakyReLU(), nn.Conv1d(width, 1, 7, padding=3, bias=False), nn.Tanh())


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
