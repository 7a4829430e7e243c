"""`torch.compile(backend="tenon")`: models, shapes, the boundary, weights and fallbacks."""

import gc
import logging
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

import tenon
from tenon.torch import FallbackWarning
from tenon.torch._layouts import locate
from torch_support import assert_same, check_training, compiled, gradients, normal


@pytest.fixture(autouse=True)
def _fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


@pytest.fixture
def compilations(caplog):
    """Gives the log's line for each model that has been compiled."""
    caplog.set_level(logging.INFO, "tenon.torch")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "tenon.torch"]


def network():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Conv2d(8, 4, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5))


def test_importing_tenon_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import sys, tenon; assert 'torch' not in sys.modules"], check=True)


def test_a_convolutional_network_trains():
    check_training(network(), normal(2, 3, 6, 8))


def test_a_language_model_trains_and_infers_at_any_size(compilations):
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=1, use_cache=False, **sizes)
    model = transformers.LlamaForCausalLM(config)
    ids = torch.randint(50, (2, 7))
    check_training(model, ids)
    before = len(compilations())
    fast = compiled(model.eval(), dynamic=True)
    with torch.no_grad():
        for ids in (torch.randint(50, (3, 5)), torch.randint(50, (2, 19))):
            assert_same(fast(ids).logits, model(ids).logits)
    assert len(compilations()) == before + 1


def test_one_compilation_serves_every_size_in_both_passes(compilations):
    def function(x, weights, shift):
        halves = (x @ weights)[:, 1:].unfold(1, 2, 2).flatten(1)
        return (halves + shift) / x.shape[1] ** 0.5, x.shape[0] * 2

    fast = compiled(function, dynamic=True)
    for batch, length, shift in [(3, 7, -4), (6, 12, 9)]:
        inputs = [normal(batch, length, 5).requires_grad_(), normal(5, 4).requires_grad_()]
        actual, expected = fast(*inputs, shift), function(*inputs, shift)
        assert_same(actual, expected)
        assert_same(gradients(actual, inputs), gradients(expected, inputs))
    assert len(compilations()) == 2


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x[1:, 1:3, ::2, 2:].transpose(0, 3),
        lambda x: x[:, :1, :, 5].expand(3, 7, 6),
    ],
)
def test_strided_inputs_are_read_in_place_and_outputs_keep_their_strides(view):
    x = view(normal(3, 4, 6, 8))
    assert locate(x).owner is x
    actual = compiled(lambda x: x * 2 + 1)(x)
    torch.testing.assert_close(actual, x * 2 + 1, check_stride=True)


def test_an_input_whose_elements_overlap_is_read_too():
    x = normal(9).unfold(0, 3, 2)
    assert_same(compiled(lambda x: x.sum(1))(x), x.sum(1))


def test_inputs_are_written_and_outputs_alias_as_in_eager():
    def function(x, y):
        x[1].add_(y)
        z = x.exp()
        return x[0], z, z.T

    x, y = normal(2, 3), normal(3)
    mine = x.clone()
    row, z, turned = compiled(function)(mine, y)
    assert_same((row, z, turned), function(x, y))
    assert_same(mine, x)
    assert (row.data_ptr(), z.data_ptr()) == (mine.data_ptr(), turned.data_ptr())


def test_an_output_may_be_written_before_the_backward_pass():
    layer, x = nn.Linear(3, 4), normal(2, 5, 3)
    assert_same(*(gradients(each(x).relu_(), [layer.weight]) for each in (compiled(layer), layer)))


def test_dropout_follows_the_seed_and_its_gradient_the_mask():
    fast = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
    x = torch.ones(4000, requires_grad=True)
    torch.manual_seed(1)
    (first, beside), second = fast(x), fast(x)[0]
    torch.manual_seed(1)
    assert torch.equal(fast(x)[0], first)
    assert not torch.equal(first, second)
    assert (first * beside != 0).float().mean() == pytest.approx(0.75**2, abs=0.03)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


def test_autocast_trains_in_bf16():
    with torch.autocast("cpu"):
        check_training(nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4)), normal(5, 8), tolerance=3e-2)


def test_only_products_of_bf16_are_taken_in_bf16(capsys):
    x = normal(4, 8)
    compiled(lambda a: a @ a.T, dump_after="pack")(x.bfloat16())
    assert re.search(
        r"i32\[.*packed_contract", capsys.readouterr().err, re.DOTALL
    )  # Pairs of bf16 are packed as words.
    mixed = compiled(lambda a, b: (a @ a.T, b @ b.T))(x.bfloat16(), x)
    assert_same(mixed[1], x @ x.T, 1e-5)


def test_the_number_of_threads_is_that_of_pytorch(compilations):
    fast, before = compiled(lambda x: x + 1), torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        fast(normal(2))
    finally:
        torch.set_num_threads(before)
    assert "3 threads" in compilations()[0]


def test_the_log_can_show_the_plan_and_each_kernel_with_its_time(caplog):
    caplog.set_level(logging.DEBUG, "tenon.torch")
    compiled(lambda x: F.dropout(x @ x.T))(normal(3, 4))
    assert re.search(r"(?s)contraction.* ms  kernel\d node 'mm'", caplog.text)


WRITES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "through data": lambda layer: layer.weight.data[0].add_(1),
    "through NumPy": lambda layer: layer.weight.detach().numpy().fill(3),
    "a state": lambda layer: layer.load_state_dict(nn.Linear(4, 4).state_dict()),
    "new data": lambda layer: setattr(layer.weight, "data", normal(4, 4)),
    "a new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(normal(4, 4))),
}


@pytest.mark.parametrize("write", WRITES)
@torch.no_grad()
def test_no_write_to_a_frozen_weight_is_missed(write, compilations):
    layer, x = nn.Linear(4, 4), normal(2, 4)
    fast, other = compiled(layer), compiled(lambda x: layer(x) + 1)
    assert_same((fast(x), other(x)), (layer(x), layer(x) + 1))
    assert all("2 frozen weights" in line for line in compilations())
    WRITES[write](layer)
    for _ in range(12):
        assert_same((fast(x), other(x)), (layer(x), layer(x) + 1))
    assert f"{1 if write == 'through NumPy' else 2} frozen weights" in compilations()[-1]


@pytest.mark.parametrize("share", [np.asarray, np.from_dlpack])
@torch.no_grad()
def test_a_weight_that_an_array_shares_is_not_frozen(share):
    layer, x = nn.Linear(4, 4).requires_grad_(False), normal(2, 4)
    array, fast = share(layer.weight), compiled(layer)
    fast(x)
    array[0] += 1
    assert_same(fast(x), layer(x))


@pytest.mark.parametrize("is_written_back", [False, True])
@torch.inference_mode()
def test_weights_that_are_mapped_from_a_file_freeze_unless_it_shares_writes(is_written_back, tmp_path, compilations):
    layer, x, path = nn.Linear(4, 4), normal(2, 4), tmp_path / "weights"
    if is_written_back:
        layer.weight.detach().clone().numpy().tofile(path)
        layer.weight = nn.Parameter(torch.from_file(str(path), shared=True, size=16).view(4, 4).detach())
    else:
        safetensors.torch.save_file(layer.state_dict(), path)
        layer.load_state_dict(safetensors.torch.load_file(path), assign=True)
    fast, before = compiled(layer), layer(x)
    assert_same(fast(x), before)
    assert f"{1 if is_written_back else 2} frozen weights" in compilations()[0]
    if is_written_back:
        np.memmap(path, np.float32)[:4] = 0
    else:
        layer.weight.data[0] = 0
    assert_same(fast(x)[:, 0], layer.bias[0].expand(2))


@pytest.mark.parametrize("is_shared", [False, True])
@torch.no_grad()
def test_a_buffer_that_is_a_view_freezes_unless_an_array_shares_its_base(is_shared, compilations):
    norm, x, base = nn.BatchNorm1d(4, affine=False).eval(), normal(2, 4), torch.zeros(1, 4)
    norm.running_mean, fast = base[0], compiled(norm)
    other = np.from_dlpack(base) if is_shared else base
    fast(x)
    assert f"{1 if is_shared else 2} frozen weights" in compilations()[0]
    other += 1
    assert_same(fast(x), norm(x))


def test_a_parameter_that_is_not_aligned_in_its_file_is_moved_once(tmp_path):
    layer, x = nn.Linear(4, 4), normal(2, 4)
    (tmp_path / "weights").write_bytes(b"?" + normal(4, 4).numpy().tobytes())
    storage = torch.UntypedStorage.from_file(str(tmp_path / "weights"), nbytes=65)[1:]
    layer.weight = nn.Parameter(torch.empty(0).set_(storage, 0, (4, 4)))
    assert_same(compiled(layer)(x), F.linear(x, normal(4, 4), layer.bias))
    assert layer.weight.data_ptr() % 4 == 0


@torch.no_grad()
def test_weights_that_keep_changing_are_not_frozen_again_and_again(compilations):
    layer, x = nn.Linear(4, 4), normal(2, 4)
    fast = compiled(layer)
    for _ in range(30):
        layer.bias.add_(1)
        assert_same(fast(x), layer(x))
    assert len(compilations()) == 2


@torch.no_grad()
def test_modules_that_share_a_graph_keep_their_own_weights_and_are_freed():
    layers, x = [nn.Linear(4, 4), nn.Linear(4, 4)], normal(2, 4)
    apply = compiled(lambda layer, x: layer(x))
    for number in range(24):
        assert_same(apply(layers[number % 2], x), layers[number % 2](x))
    weight = weakref.ref(layers.pop().weight)
    gc.collect()
    assert weight() is None


@pytest.mark.parametrize(("freeze", "frozen"), [(None, 1), (False, 0), (True, 2)])
@torch.no_grad()
def test_freezing_can_be_chosen(freeze, frozen, compilations):
    layer, x = nn.Linear(4, 4), normal(2, 4)
    layer.weight.data = torch.from_numpy(np.ones((4, 4), np.float32))
    fast = compiled(layer, freeze=freeze)
    fast(x)
    assert f"{frozen} frozen weights" in compilations()[0]
    layer.weight.add_(1)
    assert_same(fast(x), layer(x))


def test_what_tenon_lacks_runs_in_pytorch_and_is_reported(compilations):
    def function(x):
        chosen = x[x > 0].exp()
        return (x * 2).lgamma().sum() + (x + 1).lgamma().sum(), chosen * chosen.shape[0]

    x = normal(3, 5)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        with pytest.warns(FallbackWarning, match=r"aten.lgamma.default \(2 times\): Tenon lacks it\n.*test_torch.py"):
            fast = compiled(function, no_fallback=False)
            assert_same(fast(x), function(x))
        assert_same(fast(-x.abs()), function(-x.abs()))
        assert len(compilations()) == 2
        with pytest.raises(Exception, match="fallback is switched off"):
            compiled(function)(x)


@pytest.mark.parametrize("index", [5, -1])
def test_an_index_out_of_range_names_its_line(index):
    fast = compiled(lambda table, ids: F.embedding(ids, table))
    with pytest.raises(tenon.Error, match=r"(?s)aten.embedding.*F.embedding\(ids, table\)"):
        fast(normal(5, 2), torch.tensor([index]))
    assert_same(fast(normal(5, 2), torch.tensor([4])), normal(5, 2)[4:])


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="no option 'frozen'; its options are freeze"):
        compiled(lambda x: x + 1, frozen=True)(normal(2))


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network()

    def forward(self, image):
        scores = self.network(image)
        return {"scores": scores, "best": scores.argmax(1)}


def test_an_exported_program_compiles_and_becomes_a_library(tmp_path):
    module, image = Scorer().eval(), normal(5, 3, 6, 8)
    batch = torch.export.Dim("batch", max=9)
    program = torch.export.export(module, (image[:2],), dynamic_shapes=({0: batch},))
    torch.export.save(program, tmp_path / "scorer.pt2")
    with torch.no_grad():
        expected = module(image)
    model = tenon.compile(program)
    assert [(port.name, port.shape) for port in model.inputs] == [("image", ("batch", 3, 6, 8))]
    library = tenon.build(tmp_path / "scorer.pt2", tmp_path / "libscorer.so")[0]
    for each in (model, tenon.compile(library)):
        assert_same({name: torch.from_numpy(array) for name, array in each.run({"image": image}).items()}, expected)
    with pytest.raises(tenon.Error, match="batch is 10, but was exported as at most 9"):
        model.run({"image": normal(10, 3, 6, 8)})


def test_what_cannot_be_exported_says_why(tmp_path):
    class Gamma(nn.Module):
        def forward(self, x):
            return x.lgamma()

    with pytest.raises(tenon.Error, match=r"(?s)aten.lgamma.default\) cannot be compiled.*x.lgamma\(\)"):
        tenon.compile(torch.export.export(Gamma(), (normal(2),)))
    with pytest.raises(tenon.Error, match="writes to 'running_mean'"):
        tenon.compile(torch.export.export(nn.BatchNorm1d(2), (normal(3, 2),)))
    (tmp_path / "page.pt2").write_text("<html>")
    with pytest.raises(tenon.Error, match=r"cannot read .*page.pt2 as an exported program"):
        tenon.compile(tmp_path / "page.pt2")
    command = [sys.executable, "-m", "tenon", "run", tmp_path / "page.pt2"]
    assert "give it to tenon.compile" in subprocess.run(command, capture_output=True, text=True).stderr
    with pytest.raises(TypeError, match=r"a program from torch\.export, but got a Linear"):
        tenon.compile(nn.Linear(2, 2))
