"""Built programs: their files and arguments, and the same bits on every processor, under QEMU."""

import io
import os
import platform
from pathlib import Path

import numpy as np
import pytest

import tenon
from cli_support import Command, identity_model
from graphs import noise

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODELS = {
    "transformer": {"tokens": np.random.default_rng(0).integers(0, 256, (1, 21))},
    "cnn": {"image": noise(1, 3, 21, 26)},
}
TYPES = ["?", "i1", "u2", "i8", "f2", "f4", "f8", "c8"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the host's programs run under qemu-x86_64")


def riscv(bits):
    return ["qemu-riscv64", "-cpu", f"rv64,v=true,vlen={bits},elen=64,vext_spec=v1.0"]


# For each target, how to start a program, and what to tell it.
MACHINES = {
    "native": [(["env"], []), (["env"], ["--target", "x86-64-v3"]), (["qemu-x86_64", "-cpu", "Haswell"], [])],
    "aarch64": [(["qemu-aarch64", "-cpu", "cortex-a53"], [])],
    "riscv64": [(riscv(128), []), (riscv(512), [])],
}
TOO_OLD = {"native": ["qemu-x86_64", "-cpu", "SandyBridge"], "riscv64": ["qemu-riscv64", "-cpu", "rv64,v=false"]}


@pytest.mark.parametrize("target", [pytest.param("native", marks=on_x86), "aarch64", "riscv64"])
@pytest.mark.parametrize("name", MODELS)
def test_every_processor_gives_the_same_bits(cli, name, target):
    source, ((input_name, array),) = EXAMPLES / f"{name}.tn", MODELS[name].items()
    wanted = tenon.compile(source).run({input_name: array})["logits"]
    np.save("x.npy", array)
    cli("build", source, "--exe", "-o", "program", "--target", target, "--store-weights", "file")
    for (starter, *words), options in MACHINES[target]:
        Command(starter)(*words, "./program", "-i", f"{input_name}=x.npy", "-o", "logits=y.npy", *options)
        assert np.load("y.npy").tobytes() == wanted.tobytes(), words
        Path("y.npy").unlink()
    if target in TOO_OLD:
        starter, *words = TOO_OLD[target]
        assert "this processor cannot run 'program'" in Command(starter).refusal(*words, "./program", "-i", "x.npy")


@on_x86
@pytest.mark.parametrize(
    ("target", "vector_code"), [("aarch64", "fmla\tv"), ("riscv64", "vfmacc.vf"), ("x86-64-v4", "zmm")]
)
def test_every_target_has_vector_code(cli, target, vector_code):
    assert vector_code in cli("emit", "asm", EXAMPLES / "mlp.tn", "--target", target).stdout


@on_x86
def test_a_foreign_model_can_be_described_but_not_run(cli):
    assert "tenon build" in cli.refusal("run", EXAMPLES / "mlp.tn", "--target", "aarch64")
    cli("build", EXAMPLES / "mlp.tn", "-o", "libmlp.so", "--target", "aarch64")
    assert "target aarch64" in cli("plan", "libmlp.so").stdout
    assert "has code for aarch64" in cli.refusal("run", "libmlp.so")


@pytest.fixture(scope="module")
def identity(build, tmp_path_factory):
    """A model that gives back a [2, 3, 4] array of each type and a scalar, and its program."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("identity"))
        arrays = {code: np.ones((2, 3, 4), code) for code in TYPES} | {"a=b": np.ones((), "f4")}
        Command(build / "tenon")("build", identity_model(arrays), "--exe", "-o", "program")
        for name, array in arrays.items():
            np.save(f"{name}.npy", array)

    def arguments(**files):
        return [word for name in arrays for word in ("-i", f"{name}={files.get(name, folder / f'{name}.npy')}")]

    return Command(folder / "program"), folder / "model.onnx", arguments


def test_a_program_reads_and_converts_arrays_as_run_does(cli, identity):
    program, model, arguments = identity
    random = np.random.default_rng(0)
    wide = random.standard_normal((2, 3, 4)) * 10.0 ** random.integers(-8, 7, (2, 3, 4))
    given = {
        "?": random.integers(0, 2, (2, 3, 4)).astype(">u4"),
        "i1": np.asfortranarray(random.integers(-128, 128, (2, 3, 4))),
        "u2": wide > 0,
        "i8": random.integers(-9, 9, (4, 3, 2), np.int32).T,
        "f2": wide,
        "f4": np.clip(wide, -1e4, 1e4).astype(">f2"),
        "f8": random.integers(0, 2**64, (2, 3, 4), np.uint64),
        "c8": np.asfortranarray((wide + 1j / wide).astype(">c16")),
    }
    for number, (name, array) in enumerate(given.items()):
        with Path(f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (number % 3 + 1, 0))
    inputs = arguments(**{name: f"{name}.npy" for name in given})
    names = [*given, "a=b"]
    program(*inputs, *(word for name in names for word in ("-o", f"{name}_out={name}.ours")))
    cli("run", model, *inputs, *(word for name in names for word in ("-o", f"{name}_out={name}.theirs")))
    for name in names:
        assert Path(f"{name}.ours").read_bytes() == Path(f"{name}.theirs").read_bytes(), name
    assert "a=b_out: f32[]  1\n" in program(*inputs).stdout


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


GOOD = npy_bytes(np.ones((2, 3, 4), "i1"))
BAD_FILES = {
    "not an npy file": b"PK\3\4 a bundle",
    "ends inside the npy header": GOOD[:40],
    "truncated": GOOD[:-1],
    "several arrays": GOOD + GOOD,
    "version": GOOD[:6] + b"\7" + GOOD[7:],
    "corrupt": GOOD.replace(b"shape", b"sh'pe"),
    "no array has that shape": GOOD.replace(b"(2, 3,", b"(2,-3,"),
    "Python objects": npy_bytes(np.array([None])),
    "named fields": npy_bytes(np.zeros(1, "i1,i1")),
    "does not fit": npy_bytes(np.full((2, 3, 4), 128)),
    "must be i8": npy_bytes(np.ones((2, 3, 4))),
    "[2, 3]": npy_bytes(np.ones((2, 3), "i1")),
}


@pytest.mark.usefixtures("cli")
def test_a_program_refuses_bad_files_and_arguments_and_writes_nothing(identity):
    program, _, arguments = identity
    for cause, content in BAD_FILES.items():
        Path("x.npy").write_bytes(content)
        assert cause in program.refusal(*arguments(i1="x.npy"), "-o", "f4_out=y.npy")
    assert "cannot read" in program.refusal(*arguments(i1="absent.npy"))
    assert "is missing" in program.refusal()
    assert "no input named 'z'" in program.refusal("-i", "z=x.npy")
    assert "cannot write" in program.refusal(*arguments(), "-o", "f4_out=y.npy", "-o", "f8_out=absent/y.npy")
    for wrong in (["-i"], ["-i", "x.npy"], ["--threads", "many"], ["--what"], ["-o", "f4_out=y.npz"]):
        assert "--help" in program.refusal(*wrong, status=2)
    assert "  c8: complex64[2, 3, 4]\n" in program("--help").stdout
    assert os.listdir() == ["x.npy"]
