"""`tenon.onnxruntime` behaves as ONNX Runtime does. A test that takes `ort` runs on both, so it holds for both."""

import json
import queue
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx.parser
import onnxruntime
import pytest

import tenon
import tenon.onnxruntime


def parsed(text, ir_version=10):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": 21]> sample {text}')


SUMS = parsed("""(float[n,2] x, float[2] w, int64[?] i) => (float[m,2] y, float[?,?] rows) <float[2] w = {1, 2}> {
    y = Add(x, w)
    rows = Gather(x, i)
}""").SerializeToString()
X = np.float32([[1, 2], [3, 4], [5, 6]])
FEEDS = {"x": X, "i": np.int64([2])}
Y = X + np.float32([1, 2])


@pytest.fixture(params=[onnxruntime, tenon.onnxruntime], ids=["peer", "tenon"])
def ort(request):
    return request.param


@pytest.fixture
def session(ort):
    return ort.InferenceSession(SUMS, providers=["CPUExecutionProvider"])


@pytest.fixture
def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


def assert_equal(results, expected):
    assert type(results) is list
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def test_run(session, ort):
    assert_equal(session.run(None, FEEDS), [Y, X[2:]])
    assert_equal(session.run([], FEEDS), [Y, X[2:]])
    assert_equal(session.run(output_names=("rows", "y", "rows"), input_feed=FEEDS), [X[2:], Y, X[2:]])
    assert_equal(session.run(["y"], {"x": [[1, 2], [3, 4], [5, 6]], "i": [0]}), [Y])
    assert_equal(session.run(["y"], FEEDS | {"w": np.float32([0, 0])}), [X])
    assert_equal(session.run(["y"], {"x": np.asfortranarray(X), "i": np.zeros(1, np.longlong)}), [Y])
    assert_equal(session.run(["y"], FEEDS | {"x": ort.OrtValue.ortvalue_from_numpy(X)}, ort.RunOptions()), [Y])


def test_the_interface_is_as_declared(session):
    session.get_inputs()[0].shape[0] = 1
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["n", 2]), ("i", "tensor(int64)", [None])]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [2])]
    assert described(session.get_outputs()) == [("y", "tensor(float)", ["m", 2]), ("rows", "tensor(float)", [None, 2])]
    assert str(session.get_inputs()[0]) == "NodeArg(name='x', type='tensor(float)', shape=['n', 2])"
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}


def test_old_models_have_no_overridable_initializers(ort):
    model = onnx.parser.parse_model(
        '<ir_version: 3, opset_import: ["": 8]> old (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}>'
        "{ y = Add(x, w) }"
    )
    session = ort.InferenceSession(model.SerializeToString())
    assert (len(session.get_inputs()), session.get_overridable_initializers()) == (1, [])


def test_sequences_and_optionals(ort):
    model = parsed("""(seq(float[2]) s, optional(float[2]) p) => (seq(float[2]) t, bool h) {
        t = Identity(s)
        h = OptionalHasElement(p)
    }""")
    session = ort.InferenceSession(model.SerializeToString())
    assert described(session.get_inputs()) == [("s", "seq(tensor(float))", []), ("p", "optional(tensor(float))", [2])]
    assert described(session.get_outputs()) == [("t", "seq(tensor(float))", []), ("h", "tensor(bool)", [])]
    for given in ({}, {"p": None}, {"p": X[0]}):
        items, has = session.run(None, {"s": list(X)} | given)
        assert_equal(items, X)
        assert_equal([has], [np.array(given.get("p") is not None)])


def test_sizes_with_one_name_may_differ(ort):
    model = parsed("(float[n,2] a, float[n,2] b) => (float[?,2] c) { c = Concat<axis=0>(a, b) }")
    assert_equal(ort.InferenceSession(model.SerializeToString()).run(None, {"a": X[:1], "b": X[1:]}), [X])


def test_an_input_without_a_shape(ort):
    session = ort.InferenceSession(parsed("(float[] x) => (float[] y) { y = Neg(x) }").SerializeToString())
    assert [each.shape for each in session.get_inputs() + session.get_outputs()] == [[], []]
    for x in (X, X[0]):
        assert_equal(session.run(None, {"x": x}), [-x])


def test_strings(ort):
    session = ort.InferenceSession(parsed("(string[k] z) => (string[k] u) { u = Identity(z) }").SerializeToString())
    assert described(session.get_inputs()) == [("z", "tensor(string)", ["k"])]
    for words in (["a", "é"], np.array(["a", "é"]), np.array(["a", "é"], object)):
        assert_equal(session.run(None, {"z": words}), [np.array(["a", "é"], object)])


def test_metadata(ort):
    model = onnx.load_from_string(SUMS)
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = "maker", "org", "all", "graph é"
    model.model_version = 7
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}", "stride": "32"})
    meta = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.description, meta.version) == ("maker", "org", "all", 7)
    assert (meta.graph_name, meta.graph_description) == ("sample", "graph é")
    assert meta.custom_metadata_map == {"names": "{0: 'cat'}", "stride": "32"}


def test_a_subclass_from_a_path(ort, tmp_path):
    class Adder(ort.InferenceSession):
        def __init__(self, path):
            self._model = self._session = self._inputs = "its own"
            super().__init__(path, sess_options=None, disabled_optimizers=[])

        def __call__(self, x):
            return self.run(["y"], {"x": x, "i": [0]})

    (tmp_path / "sums.onnx").write_bytes(SUMS)
    adder = Adder(tmp_path / "sums.onnx")
    assert_equal(adder(X), [Y])
    assert (adder._model_path, adder._model, adder._inputs) == (str(tmp_path / "sums.onnx"), "its own", "its own")


@pytest.mark.parametrize(
    ("names", "changes", "message"),
    [
        (None, {"x": X.astype(np.float64)}, r"Actual: \(tensor\(double\)\) , expected: \(tensor\(float\)\)"),
        (None, {"i": np.int32([0])}, "Unexpected input data type"),
        (None, {"x": X[0]}, "x"),
        (None, {"x": X.T}, "x"),
        (None, {"i": [3]}, "Gather"),
        (None, {"other": X}, "Invalid input name: other"),
        (["other"], {}, "Invalid output name:other"),
    ],
)
def test_wrong_arguments(session, errors, names, changes, message):
    with pytest.raises(errors.InvalidArgument, match=f"(?s)INVALID_ARGUMENT : .*{message}"):
        session.run(names, FEEDS | changes)
    assert_equal(session.run(["y"], FEEDS), [Y])


def test_other_wrong_calls(session):
    with pytest.raises(ValueError, match=r"Required inputs \(\['i'\]\) are missing from input feed \(\['x'\]\)"):
        session.run(None, {"x": X})
    with pytest.raises(TypeError):
        session.run("rows", FEEDS)
    with pytest.raises(RuntimeError, match="Could not create tensor"):
        session.run(None, FEEDS | {"x": [[1], [1, 2]]})


def test_models_that_cannot_be_loaded(ort, errors, tmp_path):
    with pytest.raises(errors.NoSuchFile, match="absent"):
        ort.InferenceSession(tmp_path / "absent.onnx")
    for damaged in (b"junk", SUMS[:40]):
        with pytest.raises(errors.InvalidProtobuf):
            ort.InferenceSession(damaged)
    with pytest.raises(errors.InvalidGraph, match="Absent"):
        ort.InferenceSession(parsed("(float[2] x) => (float[2] y) { y = Absent(x) }").SerializeToString())
    with pytest.raises(TypeError):
        ort.InferenceSession(3)


def test_every_truncation_is_an_error():
    for length in range(len(SUMS)):
        with pytest.raises(tenon.Error):
            tenon.onnxruntime.InferenceSession(SUMS[:length])


def test_another_provider_is_a_warning(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(SUMS, providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("kind", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder", "OrtMemType"])
def test_enumerations(kind):
    ours, theirs = (getattr(module, kind).__members__ for module in (tenon.onnxruntime, onnxruntime))
    assert {name: int(value) for name, value in ours.items()} == {name: int(value) for name, value in theirs.items()}


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_every_option_has_its_default(kind):
    ours, theirs = (getattr(module, kind)() for module in (tenon.onnxruntime, onnxruntime))
    for name in dir(theirs):
        if not name.startswith("_") and not callable(value := getattr(theirs, name)):
            assert str(getattr(ours, name)) == str(value)
    with pytest.raises(AttributeError):
        ours.misspelt = 1


def test_options(ort, errors, tmp_path):
    model = onnx.load_from_string(SUMS)
    model.graph.input[2].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_free_dimension_override_by_name("n", 3)
    options.add_free_dimension_override_by_name("absent", 3)
    options.add_free_dimension_override_by_denotation("data_batch", 1)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert [each.shape for each in session.get_inputs() + session.get_outputs()] == [[3, 2], [1], [3, 2], [1, 2]]
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert_equal(ort.InferenceSession(tmp_path / "saved.onnx").run(["y"], FEEDS), [Y])
    with pytest.raises(errors.InvalidArgument):
        session.run(None, FEEDS | {"x": X[:2]})
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")


def test_profiling(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "times")
    session = ort.InferenceSession(SUMS, options)
    for _ in range(3):
        session.run(None, FEEDS)
    assert [event["name"] for event in json.loads(Path(session.end_profiling()).read_text())].count("model_run") == 3
    assert ort.InferenceSession(SUMS).end_profiling() == ""


def test_terminate_ends_a_run_that_loops_for_ever(ort, errors):
    model = parsed("""(bool go, float[1] x) => (float[1] y) {
        y = Loop("", go, x) <body = step (int64 i, bool on, float[1] a) => (bool again, float[1] b) {
            again = Identity(on)
            b = Neg(a)
        }>
    }""")
    session, options = ort.InferenceSession(model.SerializeToString()), ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for go in (True, False):
        with pytest.raises(errors.Fail, match="terminate flag"):
            session.run(None, {"go": np.array(go), "x": [1]}, options)
    options.terminate = False
    assert_equal(session.run(None, {"go": np.array(False), "x": [1]}, options), [np.float32([1])])


def test_run_async(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, answers = ort.InferenceSession(SUMS, options), queue.Queue()
    session.run_async(["y"], FEEDS, lambda *answer: answers.put(answer), "first")
    outputs, data, error = answers.get(timeout=60)
    assert_equal(outputs, [Y])
    assert (data, error) == ("first", "")
    wrong = FEEDS | {"i": np.int64([9])}
    session.run_async(["rows"], wrong, lambda *answer: answers.put(answer), None)
    assert "Gather" in answers.get(timeout=60)[2]


def test_values(ort, session):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array, "cpu", 0)
    assert (value.shape(), value.data_type(), value.element_type()) == ([3, 2], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == ("cpu", array.ctypes.data, 24)
    assert (value.is_tensor(), value.has_value(), value.is_tensor_sequence()) == (True, True, False)
    value.update_inplace(Y)
    assert_equal([array, np.asarray(value), np.from_dlpack(value)], [Y, Y, Y])
    indices = ort.OrtValue.ortvalue_from_shape_and_type([1], onnx.TensorProto.INT64)
    indices.update_inplace(np.int64([1]))
    assert_equal([session.run_with_ort_values(["rows"], {"x": value, "i": indices})[0].numpy()], [Y[1:2]])
    with pytest.raises(RuntimeError):
        value.update_inplace(X[0])
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(X, "cuda")


def test_bfloat16_from_bits(ort):
    session = ort.InferenceSession(
        parsed("(bfloat16[3,2] x) => (float[3,2] y) { y = Cast<to=1>(x) }").SerializeToString()
    )
    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    assert value.data_type() == session.get_inputs()[0].type == "tensor(bfloat16)"
    assert_equal(session.run(None, {"x": value}), [X])


def test_io_binding(ort, session):
    x, y, binding = X.copy(), np.zeros_like(X), session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("i", np.int64([1]))
    binding.bind_output("rows")
    binding.bind_output(name="y", element_type=onnx.TensorProto.FLOAT, shape=y.shape, buffer_ptr=y.ctypes.data)
    for step in (1, 2):
        session.run_with_iobinding(binding)
        assert_equal(binding.copy_outputs_to_cpu(), [X[1:2] * step, X * step + np.float32([1, 2])])
        assert_equal([y], [binding.get_outputs()[1].numpy()])
        x *= 2

    binding.clear_binding_outputs()
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    state = ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    session.run_with_iobinding(binding)
    assert_equal([state.numpy()], [Y])
    binding.bind_cpu_input("x", X[:1])
    binding.bind_cpu_input("i", np.int64([0]))
    with pytest.raises(RuntimeError, match="Error in execution"):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="other"):
        binding.bind_cpu_input("other", X)


def test_what_would_change_a_result_is_refused():
    options = tenon.onnxruntime.SessionOptions()
    with pytest.raises(tenon.Error, match="NOT_IMPLEMENTED"):
        options.add_initializer("w", tenon.onnxruntime.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(tenon.Error, match="NOT_IMPLEMENTED"):
        options.register_custom_ops_library("libops.so")
    with pytest.raises(RuntimeError, match="address 0"):
        tenon.onnxruntime.InferenceSession(SUMS).io_binding().bind_input("x", "cpu", 0, np.float32, [1, 2], 0)


INSTALLED = """
    import importlib.metadata, importlib.util, sys
    import tenon.onnxruntime
    tenon.onnxruntime.install()
    tenon.onnxruntime.install()

    import onnxruntime
    from onnxruntime.capi._pybind_state import Fail, get_available_providers
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

    assert onnxruntime is tenon.onnxruntime and InferenceSession is onnxruntime.InferenceSession
    assert importlib.util.find_spec("onnxruntime") and get_available_providers() == ["CPUExecutionProvider"]
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    assert importlib.metadata.packages_distributions()["onnxruntime"] == ["onnxruntime"]
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(3)
    try:
        InferenceSession(sys.stdin.buffer.read()).run(None, {"x": [[1, 2]], "i": [4]})
    except InvalidArgument:
        print("caught")
"""


def run_script(script, *flags):
    command = [sys.executable, *flags, "-c", textwrap.dedent(script)]
    result = subprocess.run(command, input=SUMS, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def test_install_needs_neither_onnxruntime_nor_onnx(tmp_path):
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / folder.name).symlink_to(folder)
    script = f"""
    import sys
    sys.path.append({str(tmp_path)!r})
    {INSTALLED}
    from onnxruntime.transformers.io_binding_helper import TypeHelper
    print(TypeHelper.ort_type_to_numpy_type("tensor(double)").__name__, importlib.util.find_spec("onnx"))
    """
    assert run_script(script, "-S") == "caught\nfloat64 None\n"


def test_install_keeps_the_tools_of_an_installed_onnxruntime():
    script = f"""{INSTALLED}
    from onnxruntime.quantization import QuantType
    print(QuantType.QInt8, "pybind11_state.cpython" in open("/proc/self/maps").read())
    """
    assert run_script(script) == "caught\nQInt8 False\n"


def test_install_after_an_import_warns():
    script = """
    import warnings, onnxruntime as before, tenon.onnxruntime
    with warnings.catch_warnings(record=True) as caught:
        tenon.onnxruntime.install()
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail
    print(caught[0].category.__name__, issubclass(Fail, tenon.Error))
    """
    assert run_script(script) == "RuntimeWarning True\n"
