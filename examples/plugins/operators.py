"""The operators of operators.c, written in Python. Run it with `python operators.py`."""

from pathlib import Path

import numpy as np
import numpy.typing as npt

import tenon

Floats = npt.NDArray[np.float32]


def softcap(x: Floats, *, limit: float) -> Floats:
    return np.asarray(limit * np.tanh(x / limit), np.float32)


def softcap_gradient(inputs: list[Floats], results: list[Floats], gradients: list[Floats], *, limit: float) -> Floats:
    return np.asarray(gradients[0] * (1 - (results[0] / limit) ** 2), np.float32)


def rises(x: Floats) -> tuple[Floats, npt.NDArray[np.int64]]:
    differences = np.diff(x)
    return differences, np.flatnonzero(differences > 0)


def rises_shape(x: tenon.TensorType) -> tuple[tenon.TensorType, tenon.TensorType]:
    (length,) = x.shape
    assert length is not None
    return tenon.TensorType(x.dtype, [length - 1]), tenon.TensorType(np.int64, [None])


OPERATORS = [
    tenon.Operator("softcap", softcap, shape_rule=lambda x, limit: x, gradient=softcap_gradient, domain="com.example"),
    tenon.Operator("rises", rises, shape_rule=rises_shape, domain="com.example"),
]

if __name__ == "__main__":
    model = tenon.compile(Path(__file__).with_name("model.tn"), plugins=OPERATORS)
    print(model.run({"x": np.array([0, 1, -1, 0.5], np.float32)}))
