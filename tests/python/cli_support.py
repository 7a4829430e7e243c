"""What the tests of the command line share: running the executable, and small models."""

import contextlib
import subprocess

import numpy as np
import onnx
from onnx import helper, numpy_helper

WEIGHT = np.random.default_rng(0).standard_normal((4, 4)).astype(np.float32)


class Command:
    """The executable, run in the current folder. Each call asserts the exit status."""

    def __init__(self, path):
        self.path = str(path)

    def __call__(self, *arguments, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        done = subprocess.run([self.path, *map(str, arguments)], timeout=120, check=False, **options)
        assert done.returncode == status, done.stderr
        return done

    def refusal(self, *arguments, status=1):
        """The message of a call that fails, which must print no result."""
        done = self(*arguments, status=status)
        assert done.stdout == ""
        return done.stderr


@contextlib.contextmanager
def installed(build, prefix):
    """Installs, and afterwards puts back the list of files from any install of the developer's own."""
    manifest = build / "install_manifest.txt"
    before = manifest.read_bytes() if manifest.exists() else None
    try:
        Command("cmake")("--install", build, "--prefix", prefix)
        yield
    finally:
        manifest.unlink(missing_ok=True)
        if before is not None:
            manifest.write_bytes(before)


def port(name, dtype, shape):
    """An input or an output."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def save_model(nodes, inputs, outputs, constants=None, path="model.onnx"):
    """Writes a model and returns its path."""
    initializers = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)
    return path


def identity_model(arrays):
    """A model that gives back inputs like `arrays`, each under its name and "_out"."""
    return save_model(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in arrays],
        [port(name, array.dtype, array.shape) for name, array in arrays.items()],
        [port(f"{name}_out", array.dtype, array.shape) for name, array in arrays.items()],
    )


def dense_model(layers=1):
    """`y` is `relu(x @ WEIGHT)`, applied `layers` times to any number of rows."""
    names = ["x", *(f"hidden{layer}" for layer in range(1, layers)), "y"]
    nodes = []
    for layer in range(layers):
        nodes.append(helper.make_node("MatMul", [names[layer], "weight"], [f"sum{layer}"], name=f"dense{layer}"))
        nodes.append(helper.make_node("Relu", [f"sum{layer}"], [names[layer + 1]]))
    return save_model(nodes, [port("x", "f4", ["rows", 4])], [port("y", "f4", ["rows", 4])], {"weight": WEIGHT})


def pair_model(left="a", right="b", total="sum", difference="difference"):
    """The sum and the difference of two vectors."""
    return save_model(
        [helper.make_node("Add", [left, right], [total]), helper.make_node("Sub", [left, right], [difference])],
        [port(left, "f4", ["n"]), port(right, "f4", ["n"])],
        [port(total, "f4", ["n"]), port(difference, "f4", ["n"])],
    )
