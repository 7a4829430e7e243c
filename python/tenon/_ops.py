"""Graphs and the operations on their values, for front ends that are written in Python. _ops.pyi describes them."""

from tenon._core._ops import *  # noqa: F403
