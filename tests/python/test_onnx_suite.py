"""ONNX's own node cases, and the known traps in shared/cases: each is right, or is clearly refused."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon
from operator_table import NODE_CASES, Outcome, check_page

TRAPS = Path(__file__).resolve().parents[3] / "shared" / "cases" / "onnx_cases.py"
LEAST_PASSING = 1746
REFUSAL = "not supported"
# These expect the very numbers that NumPy's generator drew, which the standard does not ask for.
DRAWN = r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)"
# How a value of each kind of type is stored, and how it is read.
KINDS = {
    "tensor_type": (onnx.TensorProto, onnx.numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, onnx.numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, onnx.numpy_helper.to_optional),
}


def stored_values(folder, role, ports):
    values = {}
    for position, port in enumerate(ports):
        message, read = KINDS[port.type.WhichOneof("value")]
        values[port.name] = read(message.FromString((folder / f"{role}_{position}.pb").read_bytes()))
    return values


def check_value(got, want):
    if want is None:
        assert got is None
    elif isinstance(want, list):
        assert isinstance(got, list)
        for pair in zip(got, want, strict=True):
            check_value(*pair)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "iubO":
            np.testing.assert_array_equal(got, want)
        else:
            rtol = {"float16": 2e-3, "bfloat16": 1e-2}.get(want.dtype.name, 1e-3)
            np.testing.assert_allclose(got.astype(np.complex128), want.astype(np.complex128), rtol=rtol, atol=1e-6)


def check_node_case(folder, **options):
    """Gives the model, once it has given the case's outputs."""
    graph = onnx.load(folder / "model.onnx").graph
    model = tenon.compile(folder / "model.onnx", threads=1, **options)
    for data in sorted(folder.glob("test_data_set_*")):
        outputs = model.run(stored_values(data, "input", graph.input))
        expected = stored_values(data, "output", graph.output)
        assert outputs.keys() == expected.keys()
        for name, want in expected.items():
            check_value(outputs[name], want)
    return model


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_node_cases_are_right_or_refused(backend):
    outcomes, faults = {}, []
    for folder in sorted(NODE_CASES.iterdir()):
        outcomes[folder.name] = Outcome.FAILED
        if re.fullmatch(DRAWN, folder.name):
            continue
        try:
            model = check_node_case(folder, backend=backend, no_cache=True)
            outcomes[folder.name] = Outcome.INTERPRETED if model.stats.fallback_nodes else Outcome.COMPILED
        except tenon.Error as error:
            if not re.search(REFUSAL, str(error)):
                faults.append(f"{folder.name}: {error}")
        except (AssertionError, RuntimeError, ValueError) as error:
            faults.append(f"{folder.name}: {' '.join(str(error).split())[:300]}")
    assert not faults, "\n".join(faults)
    assert sum(outcome != Outcome.FAILED for outcome in outcomes.values()) >= LEAST_PASSING
    if backend == "cpu":
        check_page(outcomes)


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
    case.check(tenon.compile(case.model, no_fallback=True).run)
