"""A step of training, against PyTorch: optimisers, schedules, clipping, accumulation, dropout and batch norm."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

import tenon

REGRESSION = """
const real = {real}

graph fit(x: real[Batch, 5]) -> (y) {{
    param weight: real[3, 5] = normal()
    param bias: real[3] = normal()
    y = tanh(linear(x, weight, bias))
}}

{extra}

train fit {{ loss = mse_loss(y, target) }}
"""

NORMED = """
import "std/nn" as nn

const drop = 0.0

graph fit(x: f32[Batch, 2, 4, 4]) -> (logits) {
    conv = nn.conv(x, 3, 3, bias = false)
    norm = nn.batch_norm(conv)
    logits = nn.linear(dropout(flatten(relu(norm), 1), drop), 4)
}

train fit {
    loss = cross_entropy(logits, label)
    optimizer = sgd(lr = 0.1)
}
"""

# A step of plain SGD leaves in each row of the table the mask that its sample got, scaled.
MASKS = """
graph fit(row: i64[Batch]) -> (y) {
    param first: f32[8, 1000] = zeros()
    param second: f32[8, 1000] = zeros()
    y = dropout(first[row], 0.25) + transpose(dropout(transpose(second[row]), 0.25))
}

train fit {
    loss = -mean(sum(y, axis = 1))
    optimizer = sgd(lr = 6)
}
"""


@pytest.fixture
def program(tmp_path):
    def save(text):
        (tmp_path / "model.tn").write_text(text)
        return tmp_path / "model.tn"

    return save


def regression_batches(count, dtype):
    random = np.random.default_rng(0)
    sizes = [6 + step % 3 for step in range(count)]
    return [
        {"x": random.normal(size=(n, 5)).astype(dtype), "target": random.normal(size=(n, 3)).astype(dtype)}
        for n in sizes
    ]


def follow_torch(trainer, optimizer, *, dtype=np.float64, factor=lambda _: 1, clip=lambda _: None, steps=100):
    tolerance = 1e-9 if dtype == np.float64 else 2e-5
    theirs = {name: torch.tensor(value, requires_grad=True) for name, value in trainer.weights().items()}
    optimizer = optimizer(list(theirs.values()))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    for batch in regression_batches(steps, dtype):
        y = torch.tanh(torch.nn.functional.linear(torch.tensor(batch["x"]), theirs["weight"], theirs["bias"]))
        loss = torch.nn.functional.mse_loss(y, torch.tensor(batch["target"]))
        optimizer.zero_grad()
        loss.backward()
        clip(theirs.values())
        optimizer.step()
        schedule.step()
        assert trainer.step(batch) == pytest.approx(loss.item(), rel=tolerance)
        for name, value in trainer.weights().items():
            np.testing.assert_allclose(value, theirs[name].detach(), atol=tolerance, rtol=0)
    assert trainer.steps == steps


OPTIMIZERS = {
    "sgd": ("SGD", {"lr": 0.1}),
    "sgd with momentum": ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
    "sgd after Nesterov": ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True}),
    "adam": ("Adam", {}),
    "adam with decay": ("Adam", {"lr": 0.02, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    "adamw": ("AdamW", {"lr": 0.02}),
    "radam": ("RAdam", {"lr": 0.05, "weight_decay": 0.01}),
    "rmsprop": ("RMSprop", {}),
    "rmsprop with momentum": ("RMSprop", {"lr": 0.003, "alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1}),
}


@pytest.mark.parametrize(
    ("name", "real"), [*((name, "f64") for name in OPTIMIZERS), ("adamw", "f32"), ("radam", "f32")]
)
def test_optimizers_follow_torch(program, name, real):
    kind, arguments = OPTIMIZERS[name]
    spelt = f"{kind}({', '.join(f'{key} = {value}' for key, value in arguments.items())})".lower()
    trainer = tenon.Trainer(program(REGRESSION.format(real=real, extra="")), optimizer=spelt)
    dtype = np.float64 if real == "f64" else np.float32
    follow_torch(trainer, lambda weights: getattr(torch.optim, kind)(weights, **arguments), dtype=dtype)


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("constant(warmup = 4)", lambda done: min((done + 1) / 4, 1)),
        ("step(3, gamma = 0.5)", lambda done: 0.5 ** (done // 3)),
        ("linear", lambda done: 1 - done / 20),
        ("cosine(5)", lambda done: (done + 1) / 5 if done < 5 else (1 + math.cos(math.pi * (done - 5) / 15)) / 2),
        ("linear(steps = 10)", lambda done: max(1 - done / 10, 0)),
    ],
)
def test_schedules(program, schedule, factor):
    path = program(REGRESSION.format(real="f64", extra=""))
    trainer = tenon.Trainer(path, steps=20, optimizer="sgd", lr=0.3, schedule=schedule)
    follow_torch(trainer, lambda weights: torch.optim.SGD(weights, lr=0.3), factor=factor, steps=20)


@pytest.mark.parametrize(("kind", "limit", "accumulate"), [("norm", 0.4, 1), ("value", 0.05, 1), ("norm", 0.4, 3)])
def test_clipping_and_accumulation(program, kind, limit, accumulate):
    path = program(REGRESSION.format(real="f64", extra=""))
    trainer = tenon.Trainer(path, optimizer="adam(0.02)", clip=f"{kind}({limit})", accumulate=accumulate)
    clip = getattr(torch.nn.utils, f"clip_grad_{kind}_")
    follow_torch(trainer, lambda all: torch.optim.Adam(all, lr=0.02), clip=lambda all: clip(all, limit), steps=20)


def test_an_optimizer_and_a_schedule_of_ones_own(program):
    extra = """
    fn adagrad(weight: real[..], gradient, step, lr = 0.1, lr_decay = 0) uses state {
        state squares: real[..] = zeros()
        squares := squares + gradient ^ 2
        return weight - lr / (1 + (step - 1) * lr_decay) * gradient / (sqrt(squares) + 1e-10)
    }

    fn inverse_root(step) { return rsqrt(step) }
    """
    path = program(REGRESSION.format(real="f64", extra=extra))
    trainer = tenon.Trainer(path, optimizer="adagrad(lr_decay = 0.1)", schedule="inverse_root")
    follow_torch(
        trainer, lambda all: torch.optim.Adagrad(all, 0.1, 0.1), factor=lambda done: (done + 1) ** -0.5, steps=20
    )


def test_the_gpt_of_the_examples_follows_torch():
    path = Path(__file__).resolve().parents[2] / "examples" / "gpt.tn"
    sizes = {"context": 12, "width": 32, "depth": 2}
    trainer = tenon.Trainer(path, set=sizes, optimizer="sgd(0.5, momentum = 0.9)", schedule="constant")
    theirs = {name: torch.tensor(value, requires_grad=True) for name, value in trainer.weights().items()}
    functional = torch.nn.functional

    def dense(x, name):
        return functional.linear(x, theirs[f"{name}.weight"], theirs[f"{name}.bias"])

    def norm(x, name):
        return functional.layer_norm(x, [32], theirs[f"{name}.weight"], theirs[f"{name}.bias"])

    def predict(tokens):
        x = theirs["words"][tokens] + theirs["places"][: tokens.shape[1]]
        for block in ("blocks.0", "blocks.1"):
            qkv = dense(norm(x, f"{block}.norm1"), f"{block}.qkv").unflatten(2, (3, 4, 8)).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(*qkv, is_causal=True).transpose(1, 2).flatten(2)
            x = x + dense(mixed, f"{block}.projection")
            x = x + dense(functional.gelu(dense(norm(x, f"{block}.norm2"), f"{block}.up")), f"{block}.down")
        return norm(x, "norm") @ theirs["words"].T

    optimizer = torch.optim.SGD(theirs.values(), 0.5, momentum=0.9)
    for rows, length in [(5, 12), (3, 7), (1, 1), (4, 12)]:
        text = torch.tensor(np.random.default_rng(rows).integers(0, 20, (rows, length + 1)))
        loss = functional.cross_entropy(predict(text[:, :-1]).transpose(1, 2), text[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(theirs.values(), 1.0)
        optimizer.step()
        assert trainer.step({"tokens": text[:, :-1], "next": text[:, 1:]}) == pytest.approx(loss.item(), rel=1e-5)
    for name, value in trainer.weights().items():
        np.testing.assert_allclose(value, theirs[name].detach(), atol=1e-5, err_msg=name)


def images(rows, seed=0):
    random = np.random.default_rng(seed)
    return {"x": random.normal(1, 2, (rows, 2, 4, 4)).astype(np.float32), "label": random.integers(0, 4, rows)}


def test_batch_norm_keeps_statistics_that_a_run_uses(program, tmp_path):
    path = program(NORMED)
    trainer = tenon.Trainer(path)
    layers = {"conv": torch.nn.Conv2d(2, 3, 3, bias=False), "norm": torch.nn.BatchNorm2d(3)}
    theirs = torch.nn.ModuleDict({**layers, "logits": torch.nn.Linear(12, 4)})
    theirs.load_state_dict({name: torch.tensor(value) for name, value in trainer.weights().items()})

    def forward(x):
        return theirs.logits(theirs.norm(theirs.conv(torch.tensor(x))).relu().flatten(1))

    optimizer = torch.optim.SGD(theirs.parameters(), lr=0.1)
    for rows in (8, 8, 5, 1):
        batch = images(rows, seed=trainer.steps)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(batch["x"]), torch.tensor(batch["label"])).backward()
        optimizer.step()
        trainer.step(batch)
    for name, value in trainer.weights().items():
        np.testing.assert_allclose(value, theirs.state_dict()[name], atol=1e-5, err_msg=name)

    theirs.eval()
    data = images(50)
    wanted = forward(data["x"]).detach()
    trainer.save(tmp_path / "weights.safetensors")
    model = tenon.compile(path, weights=tmp_path / "weights.safetensors", set={"drop": 0.5})
    np.testing.assert_allclose(model.run({"x": data["x"]})["logits"], wanted, atol=1e-4)
    loss = torch.nn.functional.cross_entropy(wanted, torch.tensor(data["label"])).item()
    assert trainer.evaluate(data) == pytest.approx((loss, (wanted.argmax(1).numpy() == data["label"]).mean()), rel=1e-4)


def test_dropout_depends_on_seed_step_place_and_sample_but_not_on_the_split(program):
    def masks(**options):
        trainer = tenon.Trainer(program(MASKS), **options)
        totals = [np.zeros((2, 8, 1000))]
        for _ in range(2):
            trainer.step({"row": np.arange(8)})
            totals.append(np.stack([trainer.weights()[name] for name in ("first", "second")]))
        assert trainer.evaluate({"row": np.arange(8)}).loss == pytest.approx(-totals[-1].sum() / 8, rel=1e-5)
        changes = np.diff(totals, axis=0)
        np.testing.assert_allclose(changes, changes > 0.5, atol=1e-5)
        return changes.reshape(-1, 1000) > 0.5

    whole = masks()
    np.testing.assert_array_equal(masks(accumulate=3), whole)
    both = np.concatenate([whole, masks(seed=1)])
    assert both.mean() == pytest.approx(0.75, abs=0.01)
    assert np.abs(np.corrcoef(both) - np.eye(len(both))).max() < 0.15
    assert abs(np.corrcoef(both[:, 1:].ravel(), both[:, :-1].ravel())[0, 1]) < 0.02


def test_bf16_rounds_products_and_keeps_f32_weights(program):
    path = program(NORMED)
    exact, rounded = tenon.Trainer(path), tenon.Trainer(path, precision="bf16")
    for seed in range(3):
        assert rounded.step(images(16, seed)) == pytest.approx(exact.step(images(16, seed)), rel=0.03)
    weight = rounded.weights()["logits.weight"]
    assert weight.dtype == np.float32
    assert (weight.view(np.uint32) & 0xFFFF).all()
    assert 0 < np.abs(weight - exact.weights()["logits.weight"]).max() < 0.01


def test_a_parameter_of_16_bits_has_a_master_copy(program):
    text = """
    graph fit(x: bf16[Batch]) -> (y) {
        param gain: bf16[] = 1
        y = x * gain
    }
    train fit { loss = mean(y), optimizer = sgd(lr = 1e-4) }
    """
    trainer = tenon.Trainer(program(text))
    trainer.step({"x": np.ones(4)})
    assert trainer.weights()["gain"] == pytest.approx(0.9999, abs=1e-6)


def test_frozen_parameters_stay_and_need_no_state(program):
    path = program(REGRESSION.format(real="f32", extra="").replace("param weight", "frozen param weight"))
    frozen = tenon.Trainer(path, optimizer="adamw(lr = 0.1)")
    before = frozen.weights()
    frozen.step(regression_batches(1, np.float32)[0])
    np.testing.assert_array_equal(frozen.weights()["weight"], before["weight"])
    assert (frozen.weights()["bias"] != before["bias"]).all()
    free = tenon.Trainer(program(REGRESSION.format(real="f32", extra="")), optimizer="adamw(lr = 0.1)")
    assert frozen.stats.kernels < free.stats.kernels


def test_parameters_in_branches_learn(program):
    text = """
    fn scaled(x) uses param {
        param gain: f32[] = 2
        return gain * x
    }
    graph fit(x: f32[Batch]) -> (y) { y = if sum(x) > 0 { scaled(x) } else { x } }
    train fit { loss = mean(y), optimizer = sgd(lr = 0.5) }
    """
    trainer = tenon.Trainer(program(text))
    assert [trainer.step({"x": [value, value]}) for value in (1.0, -1.0, 1.0)] == [2, -1, 1.5]


def test_the_data_tells_the_types_that_the_loss_leaves_open(program):
    path = program(NORMED)
    batch = images(6)
    soft = {"x": batch["x"], "label": np.eye(4)[batch["label"]]}
    wanted = tenon.Trainer(path).step(batch)
    assert tenon.Trainer(path, sample=soft).step(soft) == pytest.approx(wanted)
    weighted = 'mean(worth * cross_entropy(logits, label, reduction = "none"))'
    with pytest.raises(tenon.Error, match="only the data can tell its type"):
        tenon.Trainer(path, loss=weighted)
    batch["worth"] = np.full(6, 2.0)
    assert tenon.Trainer(path, loss=weighted, sample=batch).step(batch) == pytest.approx(2 * wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adamm"}, "did you mean 'adam'"),
        ({"optimizer": "adam(betas = (0.9, 1.5))"}, "betas must be two numbers from 0 to below 1"),
        ({"optimizer": "sgd(nesterov = true)"}, "nesterov needs a momentum"),
        ({"optimizer": "sgd(lr = -1)"}, "not negative for 'lr'"),
        ({"optimizer": "sgd("}, "must be one expression"),
        ({"optimizer": "summed"}, r"must give the next weight, which is f32\[3, 5\]"),
        ({"schedule": "cosine"}, "must know how many steps"),
        ({"schedule": "step"}, "needs the argument 'step_size'"),
        ({"batch_size": 0}, "batch_size must be a positive int"),
        ({"loss": "y"}, "the loss must be a scalar"),
        ({"precision": "f8"}, "f8"),
    ],
)
def test_wrong_settings(program, options, message):
    path = program(REGRESSION.format(real="f32", extra="fn summed(weight, gradient) { return sum(gradient) }"))
    with pytest.raises(tenon.Error, match=message):
        tenon.Trainer(path, **options)


def test_a_frozen_matrix_can_be_quantised(tmp_path):
    lines = ["frozen param a: f32[64, 2048] = normal()", "param b: f32[2048, 2] = normal()", "y = x @ a @ b"]
    source = tmp_path / "frozen.tn"
    source.write_text("\n".join(["graph g(x: f32[B, 64]) -> (y) {", *lines, "}", "train g {", "loss = mean(y^2)", "}"]))
    exact, rounded = (tenon.Trainer(source, quantize=kind) for kind in (None, "int8"))
    batch = {"x": np.random.default_rng(0).standard_normal((8, 64), np.float32)}
    assert "quantized" in rounded.plan() and "quantized" not in exact.plan()
    assert rounded.step(batch) == pytest.approx(exact.step(batch), rel=0.05)
