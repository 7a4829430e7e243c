"""Each kind of transformer, from each of PyTorch's exporters, against PyTorch at several sizes."""

import numpy as np
import pytest

import tenon
from exports import FAMILIES, subject

SIZES = [(2, 9), (1, 1), (3, 37), (1, 131)]

# The newer exporter fails on T5 with fused attention.
EXPORTS = [
    *[(family, "sdpa", "script", 17) for family in FAMILIES],
    *[(family, "eager" if family == "t5" else "sdpa", "dynamo", 20) for family in FAMILIES],
    ("bert", "eager", "script", 14),
    ("gpt2", "eager", "script", 14),
    ("vit", "eager", "script", 11),
    ("llama", "sdpa", "dynamo", 23),
]


@pytest.mark.parametrize(("family", "attention", "exporter", "opset"), EXPORTS)
def test_export_matches_pytorch(family, attention, exporter, opset, tmp_path):
    source = subject(family, attention)
    source.export(tmp_path / "model.onnx", exporter, opset)
    model = tenon.compile(tmp_path / "model.onnx", no_fallback=True)
    compiled = model.stats.compiled
    for batch, length in SIZES:
        feeds = source.feeds(batch, length, seed=length)
        want = source.expected(feeds)
        np.testing.assert_allclose(model.run(feeds)["y"], want, rtol=0, atol=1e-4 * np.abs(want).max(), strict=True)
    assert model.stats.fallback_nodes == 0
    assert model.stats.compiled == compiled
