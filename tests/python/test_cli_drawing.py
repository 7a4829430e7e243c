"""`tenon emit dot` and `tenon emit svg`."""

import itertools
import re
from pathlib import Path
from xml.etree import ElementTree

from onnx import helper

from cli_support import WEIGHT, dense_model, pair_model, port, save_model

SVG = "{http://www.w3.org/2000/svg}"


def picture(cli, *arguments):
    return ElementTree.fromstring(cli("emit", "svg", *arguments).stdout)


def texts(root):
    return [element.text for element in root.iter(SVG + "text")]


def arrows(dot):
    """Each arrow, by the start of its boxes' titles, and whether it is dashed."""
    titles = dict(re.findall(r'^(n\d+) \[label="([^:]*):', dot, re.MULTILINE))
    found = re.findall(r"^(n\d+) -> (n\d+)(.*dashed)?", dot, re.MULTILINE)
    return {(titles[start], titles[end], bool(dashed)) for start, end, dashed in found}


def residual_model(layers):
    nodes = []
    for layer in range(layers):
        nodes.append(helper.make_node("MatMul", [f"h{layer}", "weight"], [f"up{layer}"]))
        nodes.append(helper.make_node("Relu", [f"up{layer}"], [f"active{layer}"]))
        nodes.append(helper.make_node("MatMul", [f"active{layer}", "weight"], [f"down{layer}"]))
        nodes.append(helper.make_node("Add", [f"h{layer}", f"down{layer}"], [f"h{layer + 1}"]))
    return save_model(nodes, [port("h0", "f4", ["n", 4])], [port(f"h{layers}", "f4", ["n", 4])], {"weight": WEIGHT})


def test_a_short_plan_is_drawn_in_full(cli):
    dot = cli("emit", "dot", dense_model(3)).stdout
    chain = ["input x", "step 0", "step 1", "step 2", "output y"]
    assert arrows(dot) == {(start, end, False) for start, end in itertools.pairwise(chain)}
    assert dot.count("subgraph cluster_") == 1
    lines = texts(picture(cli, "model.onnx"))
    assert [line.split(":")[0] for line in lines if ":" in line] == ["region 0", *chain]
    assert "step 0: interpreter" in texts(picture(cli, "model.onnx", "--backend", "reference"))


def test_layers_are_drawn_once(cli):
    assert arrows(cli("emit", "dot", residual_model(12)).stdout) == {
        ("input h0", "step 0", False),
        ("input h0", "step 1", False),
        ("step 0", "step 1", False),
        ("step 1", "step 0", True),
        ("step 1", "step 1", True),
        ("step 1", "output h12", False),
    }
    root = picture(cli, "model.onnx")
    assert "steps 0 to 23: 12 rounds of" in texts(root)
    assert root.get("height") == picture(cli, residual_model(48)).get("height")


def test_names_stay_text(cli):
    name = '"];}</text><b>&amp;\\N'
    model = Path(pair_model(left=name, right="b\n\x01\uffffQQ", total="\N{CJK UNIFIED IDEOGRAPH-5C64}" * 5000))
    model.write_bytes(model.read_bytes().replace(b"QQ", b"\xff!"))
    lines = texts(picture(cli, model))
    assert f"input {name}: f32[n]" in lines
    assert any(line.startswith("input b  \ufffd\ufffd!") for line in lines)
    assert max(map(len, lines)) <= 72
    assert r'label="input \"];}</text><b>&amp;amp;\\N: f32[n]\l"' in cli("emit", "dot", model).stdout
