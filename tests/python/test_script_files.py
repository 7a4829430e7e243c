"""What surrounds the model in an emitted script: its weights, its command line, and what it refuses."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import tenon
from cli_support import WEIGHT, dense_model, pair_model, port, save_model

torch = pytest.importorskip("torch")
script_runner = pytest.importorskip("script_runner")

WIDE = "graph g(x: f32[N, {0}]) -> (y) {{\n param w: f32[{0}, {0}] = uniform\n y = x @ w\n}}"


def emit(cli, model, *options, backend="torch", name="model.py"):
    cli("emit", backend, model, "-o", name, *options)
    return script_runner.imported.__wrapped__(Path(name).resolve())


@pytest.fixture
def refusal(capsys):
    """The message of a run that fails, which must leave the folder as it was."""

    def run(module, *options):
        Path("out.pt").write_text("earlier")
        before = sorted(os.listdir())
        assert module.main(module.PROGRAM, ["--run", "in.pt", "out.pt", *options]) == 1
        assert Path("out.pt").read_text() == "earlier"
        assert sorted(os.listdir()) == before
        return capsys.readouterr().err

    return run


def test_standard_output_is_a_program_that_needs_only_torch(cli):
    Path("model.py").write_text(cli("emit", "torch", dense_model()).stdout)
    x = torch.arange(8.0, dtype=torch.float64).reshape(4, 2).T
    torch.save({"x": x}, "in.pt")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "model.py", "--run", "in.pt", "out.pt"], env=environment, check=True)
    y = torch.load("out.pt", weights_only=True)["y"]
    assert y.dtype == torch.float32
    np.testing.assert_allclose(y, np.maximum(x.numpy() @ WEIGHT, 0), rtol=1e-5)
    assert sorted(os.listdir()) == ["in.pt", "model.onnx", "model.py", "out.pt"]


def test_describing(cli, capsys):
    module = emit(cli, dense_model(), "--dim", "rows=3")
    assert capsys.readouterr().out == ""
    assert module.main(module.PROGRAM, ["--describe"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "input   'x': f32[3, 4]",
        "output  'y': f32[3, 4]",
        "weights 1, of 128 bytes, in this file",
        "region  region_0: PyTorch; every size follows from the sizes of the inputs",
    ]


@pytest.mark.parametrize(
    ("bundle", "message"),
    [
        ([torch.ones(2)], "must hold a dict of tensors by name, but holds a list"),
        ({"a": torch.ones(2)}, "input 'b' is missing; it must be f32[n]"),
        ({"a": torch.ones(2), "b": torch.ones(2), 3: 4}, "no input named 3; its inputs are ['a', 'b']"),
        ({"a": torch.ones(2), "b": [1.0, 2.0]}, "input 'b' must be f32[n], but is a list"),
        ({"a": torch.ones(2), "b": torch.ones(2).to_sparse()}, "not a dense tensor"),
        ({"a": torch.ones(2), "b": torch.ones(2, device="meta")}, "has no data"),
        ({"a": torch.ones(2), "b": torch.ones(2, 1)}, "input 'b' must be f32[n], but its shape is [2, 1]"),
        ({"a": torch.ones(2), "b": torch.ones(3)}, "input 'b' must be f32[n], here [2], but its shape is [3]"),
        ({"a": torch.ones(2), "b": torch.ones(2) * 1j}, "torch.complex64, which is not converted"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_bundle_with_other_contents(cli, refusal, bundle, message):
    torch.save(bundle, "in.pt")
    assert message in refusal(emit(cli, pair_model()))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_malformed_bundle_is_never_run(cli, refusal):
    module = emit(cli, pair_model())
    assert "cannot read in.pt: No such file" in refusal(module)
    torch.save({"a": MakesAFolder()}, "in.pt")
    whole = Path("in.pt").read_bytes()
    for content in [whole, whole[:200], b"", b"<html>", pickle.dumps(MakesAFolder())]:
        Path("in.pt").write_bytes(content)
        assert "damaged" in refusal(module)


def test_a_missing_device_or_folder(cli, refusal, capsys):
    torch.save({"a": torch.ones(2), "b": torch.ones(2)}, "in.pt")
    module = emit(cli, pair_model())
    assert "cannot use the device 'cuda:99'" in refusal(module, "--device", "cuda:99")
    assert module.main(module.PROGRAM, ["--run", "in.pt", "nowhere/out.pt"]) == 1
    assert "cannot write nowhere/out.pt: No such file" in capsys.readouterr().err
    if not pytest.importorskip("triton").knobs.runtime.interpret:
        assert "TRITON_INTERPRET=1" in refusal(emit(cli, pair_model(), backend="triton"), "--device", "cpu")


def test_a_lack_of_memory(cli, refusal):
    Path("model.tn").write_text("graph g(x: f32[N]) -> (y) { y = ones(N, N, N) + x }")
    torch.save({"x": torch.ones(500_000)}, "in.pt")
    assert "out of memory" in refusal(emit(cli, "model.tn"))


def test_integers_must_fit_and_floats_stay_floats(cli):
    Path("model.tn").write_text("graph g(x: u32[N]) -> (y) { y = x // 2 }")
    module = emit(cli, "model.tn")
    y = module.load()({"x": torch.tensor([2**32 - 1])})["y"]
    assert (y.dtype, y.tolist()) == (torch.uint32, [2**31 - 1])
    for value, message in [(-1, "does not fit"), (2**32, "does not fit"), (1.0, "not converted")]:
        with pytest.raises(module.Error, match=message):
            module.load()({"x": torch.tensor([value])})


def test_small_floats_keep_their_type(cli):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT8E4M3FN, ["n"])
    nodes = [helper.make_node("Cast", ["x"], ["wide"], to=TensorProto.FLOAT)]
    nodes.append(helper.make_node("Cast", ["wide"], ["y"], to=TensorProto.FLOAT8E5M2))
    model = save_model(nodes, [x], [helper.make_tensor_value_info("y", TensorProto.FLOAT8E5M2, ["n"])])
    y = emit(cli, model).load()({"x": torch.tensor([1.125, -448]).to(torch.float8_e4m3fn)})["y"]
    assert (y.dtype, y.float().tolist()) == (torch.float8_e5m2, [1, -448])


def test_reset_restores_the_state(cli):
    Path("model.tn").write_text("graph g(x: f32[]) -> (y) {\n state sum: f32[] = 5\n sum := sum + x\n y = sum\n}")
    model = emit(cli, "model.tn").load()
    assert [model({"x": torch.tensor(1.0)})["y"].mul_(2).item() for _ in range(2)] == [12, 14]
    model.reset()
    assert model({"x": torch.tensor(1.0)})["y"] == 6


def test_large_weights_lie_beside_the_script(cli, refusal):
    Path("model.tn").write_text(WIDE.format(200))
    module = emit(cli, "model.tn")
    x = torch.ones(1, 200)
    wanted = tenon.compile("model.tn").run({"x": x.numpy()})["y"]
    np.testing.assert_allclose(module.load()({"x": x})["y"], wanted, atol=1e-4, rtol=1e-5)
    assert Path("model.weights").read_bytes().startswith(b"tenon weights, version 1, ")

    torch.save({"x": x}, "in.pt")
    emit(cli, "model.tn", "--seed", 1, name="other.py")
    assert "does not hold the weights that were written with this script" in refusal(
        module, "--weights", "other.weights"
    )
    os.truncate("model.weights", 1000)
    assert "model.weights is damaged" in refusal(module)
    os.remove("model.weights")
    assert "cannot read the weights" in refusal(module)


def test_what_no_script_can_do(cli):
    Path("model.py").write_text("earlier")
    Path("huge.tn").write_text(WIDE.format(2100))
    assert "name a file with -o" in cli.refusal("emit", "torch", "huge.tn")
    inputs = [port("x", "f4", [2, 2]), port("axes", "i8", ["n"])]
    model = save_model([helper.make_node("Unsqueeze", ["x", "axes"], ["y"])], inputs, [port("y", "f4", None)])
    assert "jit region" in cli.refusal("emit", "torch", model, "-o", "model.py")
    listed = helper.make_tensor_sequence_value_info("y", TensorProto.FLOAT, None)
    model = save_model([helper.make_node("SequenceConstruct", ["x"], ["y"])], inputs[:1], [listed])
    assert "only tensors of numbers" in cli.refusal("emit", "triton", model, "-o", "model.py")
    assert Path("model.py").read_text() == "earlier"
    with pytest.raises(tenon.Error, match="tenon emit torch"):
        tenon.compile(dense_model(), backend="torch")
