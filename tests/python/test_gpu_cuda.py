"""What only CUDA has: compiling ahead of time, graphs, DLPack and programs. A fake driver stands in where it can."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tenon
from cli_support import Command
from gpu_support import CHAIN, DIGITS, FLAT, GATE, absence_of, need
from graphs import model_of, noise

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WIDE = "graph wide(x: f32[Rows, 300]) -> (y: f32[Rows, 200]) {\n param w: f32[300, 200] = normal()\n y = x @ w\n}"
COUNT = """graph count(x: f32[3]) -> (y: f32[3]) {
    state total: f32[3] = ones()
    total := total + x
    y = total
}"""

# It fails to compile, with a text that tells whether it found its second library.
FAKE_NVRTC = """#include <dlfcn.h>
int nvrtcVersion(int* major, int* minor) { *major = MAJOR; *minor = 77; return 0; }
int nvrtcCreateProgram() { return !dlopen(BUILTINS, RTLD_NOW) + 1; }
const char* nvrtcGetErrorString(int status) { return status == 1 ? "with builtins" : "without builtins"; }
"""


@pytest.fixture(scope="module")
def _nvrtc(build):
    """Finds NVRTC in pip's package if there is no toolkit."""
    with pytest.MonkeyPatch.context() as patch:
        for library in (each for folder in sys.path for each in Path(folder).glob("nvidia/cu13/lib/libnvrtc.so.13")):
            if absence_of("cuda"):
                patch.setenv("TENON_NVRTC", str(library))
        if not re.search("^ok +cuda compiler", Command(build / "tenon")("doctor").stdout, re.MULTILINE):
            pytest.skip("NVRTC is not installed")
        yield


@pytest.fixture(scope="module")
def fake(_nvrtc, tmp_path_factory):
    """An environment with the fake driver."""
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("fake_cuda.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-w", source, "-o", folder / "libcuda.so.1"], check=True)
    return {**os.environ, "LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"}


@pytest.fixture
def torch():
    need("cuda")
    return pytest.importorskip("torch")


def python(environment, script, *arguments):
    command = [sys.executable, "-c", "import sys, numpy as np, tenon\n" + script, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.usefixtures("_nvrtc")
@pytest.mark.parametrize("name", ["flat.th", "digits.tn", "gate.tn", "bert.tn", "cnn.tn"])
def test_every_kernel_compiles_for_ampere_and_hopper(cli, name):
    texts = {"flat.th": FLAT, "digits.tn": DIGITS, "gate.tn": GATE}
    Path(name).write_text(texts.get(name) or (EXAMPLES / name).read_text())
    options = ["--set", "vocabulary=9", "--set", "depth=1", "--precision", "bf16"] * (name == "bert.tn")
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    cli("build", name, "--backend", "cuda", "--runs", "usual", "-o", "libmodel.a", *options, env=hidden)
    assert {b"-arch sm_80", b"-arch sm_90"} <= set(re.findall(rb"-arch sm_\d+", Path("libmodel.a").read_bytes()))


def test_without_a_driver_only_running_fails(cli):
    Path("chain.tn").write_text(CHAIN)
    Path("y.npy").write_text("kept")
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    message = cli("run", "chain.tn", "--backend", "cuda", "-o", "y=y.npy", status=1, env=hidden).stderr
    assert re.search("needs an NVIDIA GPU and its driver|could not open a GPU", message)
    assert Path("y.npy").read_text() == "kept"
    assert "target sm_80" in cli("plan", "chain.tn", "--backend", "cuda", "--target", "sm_80").stdout
    assert "#define tenon_kernel kernel1" in cli("emit", "cuda", "chain.tn", env=hidden).stdout
    assert "its targets are native, sm_80" in cli.refusal(
        "plan", "chain.tn", "--backend", "cuda", "--target", "aarch64"
    )
    assert "does not go through LLVM" in cli.refusal("emit", "llvm", "chain.tn", "--backend", "cuda")


def test_without_nvrtc_the_message_says_how_to_get_it(cli):
    Path("chain.tn").write_text(CHAIN)
    done = cli(
        "build", "chain.tn", "--backend", "cuda", "-o", "lib.a", status=1, env={**os.environ, "TENON_NVRTC": "/none"}
    )
    assert "pip install nvidia-cuda-nvrtc" in done.stderr
    assert not Path("lib.a").exists()


@pytest.mark.parametrize("major", [12, 13])
def test_nvrtc_suits_the_driver_and_finds_its_builtins(fake, cli, major):
    Path("chain.tn").write_text(CHAIN)
    Path("nvrtc.c").write_text(FAKE_NVRTC)
    Path("lib64").mkdir()
    for each in [12, 13]:
        builtins = f"libnvrtc-builtins.so.{each}.77"
        for name in [f"libnvrtc.so.{each}", builtins]:
            options = [f"-DMAJOR={each}", f'-DBUILTINS="{builtins}"', f"-Wl,-soname,{name}", "-o", f"lib64/{name}"]
            subprocess.run(["cc", "-shared", "-fPIC", "nvrtc.c", *options], check=True)
    environment = {**fake, "TENON_NVRTC": "", "CUDA_HOME": os.getcwd(), "FAKE_CUDA_VERSION": f"{major}040"}
    message = cli("run", "chain.tn", "--backend", "cuda", status=1, env=environment).stderr
    assert f"NVRTC {major}.77 could not compile a kernel: with builtins" in message


def test_a_driver_that_is_older_than_the_code_says_so(fake, cli):
    Path("chain.tn").write_text(CHAIN)
    done = cli("run", "chain.tn", "--backend", "cuda", status=1, env={**fake, "FAKE_CUDA_VERSION": "12040"})
    assert "could not load a kernel" in done.stderr
    assert "the driver is for CUDA 12" in done.stderr


@pytest.mark.parametrize(
    ("rows", "report"),
    [
        ([9] * 5, "built 1 updated 0 replayed 5"),
        ([9, 3, 9, 3, 9], "built 2 updated 0 replayed 5"),
        (list(range(20, 0, -1)), "built 8 updated 24 replayed 20"),
    ],
)
def test_runs_replay_a_bounded_set_of_graphs(fake, tmp_path, rows, report):
    (tmp_path / "chain.tn").write_text(CHAIN)
    script = f"""model = tenon.compile(sys.argv[1], backend="cuda")
for rows in {rows}:
    model.run({{"x": np.ones((rows, 48), "f4")}})
del model"""
    assert python(fake, script, tmp_path / "chain.tn").stderr == f"{report} drained 0, left 0\n"


def test_dlpack_passes_device_memory_and_orders_streams(fake, tmp_path):
    (tmp_path / "flip.tn").write_text(
        "extern fn flip(x: f32[N]) -> f32[N]\ngraph main(x: f32[N]) -> (y: f32[N]) {\n y = flip(x)\n}"
    )
    script = """import ctypes
class OnDevice:
    def __init__(self, array):
        self.array = array
    def __dlpack_device__(self):
        return 2, 0
    def __dlpack__(self, *, stream):
        assert stream == 1
        capsule = self.array.__dlpack__()
        ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.POINTER(ctypes.c_int)
        ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor")[2] = 2
        return capsule
model = tenon.compile(sys.argv[1], backend="cuda", plugins=[tenon.Operator("flip", lambda x: x[::-1])])
y = model.run({"x": OnDevice(np.arange(4, dtype="f4")[1:])})["y"]
print(y, y.numpy(), model.run({"x": y})["y"].numpy(), model.run({"x": OnDevice(np.arange(2.0))})["y"].numpy())
y.__dlpack__(stream=1), y.__dlpack__(stream=77)
try:
    model.run({"x": OnDevice(np.arange(4, dtype="f4")[::2])})
except tenon.Error as error:
    print(error)"""
    done = python(fake, script, tmp_path / "flip.tn")
    assert done.stdout.startswith(
        "<DeviceArray f32[3]> [3. 2. 1.] [1. 2. 3.] [1. 0.]\ninput 'x' is on the GPU, where it"
    )
    assert "drained 1," in done.stderr


def test_a_program_needs_only_the_driver_and_fails_cleanly(fake, cli):
    Path("chain.tn").write_text(CHAIN)
    for target in ["sm_80", "sm_90"]:
        cli("build", "chain.tn", "--backend", "cuda", "--target", target, "--exe", "-o", target)
    needed = subprocess.run(["ldd", "sm_90"], capture_output=True, text=True, check=True).stdout
    assert set(re.findall(r"(\w+)\.so\S* =>", needed)) <= {"libc", "libm", "libdl", "libpthread"}
    np.save("x.npy", noise(3, 48))
    np.save("large.npy", np.zeros((400_000, 48), np.float32))
    Path("y.npy").write_text("kept")
    for name, x, environment, message in [
        ("sm_90", "x.npy", {**os.environ, "CUDA_VISIBLE_DEVICES": ""}, "NVIDIA GPU and its driver|open a GPU"),
        ("sm_80", "x.npy", fake, "this GPU cannot run 'sm_80', which has code for sm_80"),
        ("sm_90", "large.npy", fake, "the GPU is out of memory"),
    ]:
        assert re.search(message, Command(f"./{name}")("-i", x, "-o", "y.npy", status=1, env=environment).stderr)
        assert Path("y.npy").read_text() == "kept"
    assert "replayed 1" in Command("./sm_90")("-i", "x.npy", "-o", "y.npy", env=fake).stderr
    assert np.load("y.npy").shape == (3, 48)


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_noise_stands_in_for_large_weights(cli, backend):
    Path("wide.tn").write_text(WIDE)
    np.save("x.npy", np.eye(300, dtype=np.float32))
    cli("build", "wide.tn", "--backend", backend if backend == "cpu" else need(backend), "--exe", "-o", "whole")
    tenon.build("wide.tn", "seeded", exe=True, backend=backend, store_weights="seed")
    for name in ["whole", "seeded"]:
        Command(f"./{name}")("-i", "x.npy", "-o", f"{name}.npy")
    whole, seeded = np.load("whole.npy"), np.load("seeded.npy")
    np.testing.assert_array_equal(whole, tenon.compile("wide.tn").run({"x": np.load("x.npy")})["y"])
    assert Path("seeded").stat().st_size < Path("whole").stat().st_size - 0.9 * whole.nbytes
    assert seeded.std() == pytest.approx(whole.std(), rel=0.05)
    assert abs(np.corrcoef(whole.ravel(), seeded.ravel())[0, 1]) < 0.05


def test_a_librarys_state_lies_on_the_device(fake, tmp_path):
    (tmp_path / "count.tn").write_text(COUNT)
    script = """model = tenon.compile(tenon.build(sys.argv[1], sys.argv[2], backend="cuda")[0])
model.run({"x": np.ones(3, "f4")})
model.reset()
del model"""
    assert python(fake, script, tmp_path / "count.tn", tmp_path / "libcount.so").stderr.endswith("left 0\n")
    (tmp_path / "count.tn").write_text(COUNT.replace("[3]", "[20000000]").replace("ones()", "zeros()"))
    tenon_build = "tenon.build(sys.argv[1], sys.argv[2], backend='cuda', exe=True)"
    python(fake, tenon_build, tmp_path / "count.tn", tmp_path / "count")
    np.save(tmp_path / "x.npy", np.ones(1, np.float32))
    assert (
        "the GPU is out of memory" in Command(tmp_path / "count")("-i", tmp_path / "x.npy", status=1, env=fake).stderr
    )


def test_a_librarys_state_lasts_between_runs(tmp_path):
    (tmp_path / "count.tn").write_text(COUNT)
    model = tenon.compile(tenon.build(tmp_path / "count.tn", tmp_path / "libcount.so", backend=need("cuda"))[0])
    feeds = {"x": np.float32([1, 2, 3])}
    assert [model.run(feeds)["y"].tolist() for _ in range(2)] == [[2, 3, 4], [3, 5, 7]]
    model.reset()
    assert model.run(feeds)["y"].tolist() == [2, 3, 4]


def test_pytorchs_tensors_stay_on_the_gpu(torch):
    model = tenon.compile(model_of("(float[n, m] x) => (float[n, m] y) { y = Neg(x) }"), backend="cuda")
    x = torch.arange(35.0, device="cuda").reshape(5, 7)
    for given in [x, x.T, x[1:], x[:0], x.double(), torch._neg_view(x)]:
        y = torch.from_dlpack(model.run({"x": given})["y"])
        assert y.is_cuda
        assert torch.equal(y, -given.float())
    assert isinstance(model.run({"x": x.cpu()})["y"], np.ndarray)


def test_a_run_is_in_order_with_another_stream(torch):
    model = tenon.compile(model_of("(float[n] x) => (float[n] y) { y = Neg(x) }"), backend="cuda")
    x = torch.zeros(1000, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        y = torch.from_dlpack(model.run({"x": x.add_(1)})["y"])
        torch.cuda._sleep(100_000_000)
        total = y.sum()
        del y
    model.run({"x": torch.zeros_like(x)})
    torch.cuda.synchronize()
    assert total.item() == -1000
