"""ONNX's own node cases, and the known traps in shared/cases: each is compiled and right, or is clearly refused."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon

NODE_CASES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
TRAPS = Path(__file__).resolve().parents[3] / "shared" / "cases" / "onnx_cases.py"
LEAST_PASSING = 1632
REFUSAL = "not supported|only tensors are supported"
TRAPS_REFUSED = {"nested_branches_capture_outer_values"}


def tensors(folder, kind, count):
    return [onnx.load_tensor(folder / "test_data_set_0" / f"{kind}_{position}.pb") for position in range(count)]


def run_node_case(folder, **options):
    """The case's outputs. Inputs that decide the graph's structure, such as axes, are fixed by giving defaults."""
    model = onnx.load(folder / "model.onnx")
    if any(not port.type.HasField("tensor_type") for port in [*model.graph.input, *model.graph.output]):
        return tenon.compile(folder / "model.onnx")
    feeds = {}
    for port, tensor in zip(model.graph.input, tensors(folder, "input", len(model.graph.input)), strict=True):
        tensor.name = port.name
        model.graph.initializer.append(tensor)
        feeds[port.name] = onnx.numpy_helper.to_array(tensor)
    model.ir_version = max(model.ir_version, 4)
    return list(tenon.compile(model.SerializeToString(), threads=1, **options).run(feeds).values())


def check_outputs(folder, outputs):
    assert len(outputs) == len(list(folder.glob("test_data_set_0/output_*.pb")))
    for got, tensor in zip(outputs, tensors(folder, "output", len(outputs)), strict=True):
        want = onnx.numpy_helper.to_array(tensor)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "iub":
            np.testing.assert_array_equal(got, want)
        else:
            rtol = {"float16": 2e-3, "bfloat16": 1e-2}.get(want.dtype.name, 1e-3)
            np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol=rtol, atol=1e-6)


@pytest.mark.parametrize("options", [{"backend": "reference"}, {"no_fallback": True}], ids=["reference", "compiled"])
def test_node_cases_are_right_or_refused(options):
    passed, faults = 0, []
    for folder in sorted(NODE_CASES.iterdir()):
        try:
            check_outputs(folder, run_node_case(folder, **options))
            passed += 1
        except tenon.Error as error:
            if not re.search(REFUSAL, str(error)):
                faults.append(f"{folder.name}: {error}")
        except (AssertionError, RuntimeError) as error:
            faults.append(f"{folder.name}: {' '.join(str(error).split())[:300]}")
    assert not faults, "\n".join(faults)
    assert passed >= LEAST_PASSING


def load_traps():
    if not TRAPS.exists():
        return {}
    spec = importlib.util.spec_from_file_location("onnx_cases", TRAPS)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.CASES


@pytest.mark.parametrize("make", load_traps().values(), ids=lambda make: make.__name__)
def test_known_trap(make):
    case = make()
    if make.__name__ in TRAPS_REFUSED:
        with pytest.raises(tenon.Error, match=REFUSAL):
            tenon.compile(case.model)
    else:
        case.check(tenon.compile(case.model, no_fallback=True).run)
