#include "backend/torch/script.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/state.h"
#include "support/hash.h"
#include "support/text.h"

namespace tenon::torch {
namespace {

constexpr int64_t kAlignment = 64;
constexpr std::string_view kWeightsMark = "tenon weights, version 1, ";

constexpr std::string_view kOpening = R"("""A model, as `tenon emit {}` wrote it.

    python FILE.py --describe
    python FILE.py --run IN.pt OUT.pt

From Python, `load()` gives a model that takes a dict of tensors and gives another. `w` is the list of weights.
"""

from __future__ import annotations

import argparse
import base64
import math
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from math import inf, nan
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
{}from torch import Tensor
)";

constexpr std::string_view kLoad = R"(

def load(device: str | torch.device | None = None, weights: str | Path | None = None) -> Model:
    """The model, ready to run. `weights` is their file, if that is not beside this one."""
    return Model(PROGRAM, device, weights)
)";

constexpr std::string_view kClosing = R"(
if __name__ == "__main__":
    sys.exit(main(PROGRAM))
)";

int64_t padding_after(const Tensor& tensor) { return (kAlignment - tensor.bytes() % kAlignment) % kAlignment; }

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())};
}

std::string extents_of(const Extents& extents) {
  Texts texts;
  for (const int64_t extent : extents) texts.push_back(std::to_string(extent));
  return tuple(texts);
}

/// Adjacent string literals that hold `bytes` in Base64.
std::string base64_lines(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  constexpr size_t kBytesInLine = 81;
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const std::string_view group = bytes.substr(start, 3);
    uint32_t bits = 0;
    for (size_t byte = 0; byte < group.size(); ++byte)
      bits |= uint32_t{static_cast<uint8_t>(group[byte])} << (16 - 8 * byte);
    if (start % kBytesInLine == 0) text += start == 0 ? "        \"" : "\"\n        \"";
    for (size_t digit = 0; digit < 4; ++digit)
      text += digit <= group.size() ? kDigits[bits >> (18 - 6 * digit) & 63] : '=';
  }
  return text + "\"\n";
}

std::string list_field(std::string_view name, const Texts& items) {
  if (items.empty()) return fmt::format("    {}=[],\n", name);
  return fmt::format("    {}=[\n        {},\n    ],\n", name, join(items, ",\n        "));
}

std::string port_entry(Module& module, const Port& port, const std::optional<Tensor>& default_value = std::nullopt) {
  return fmt::format("Port({}, {}, {}, {}{})", string_literal(port.name), string_literal(to_string(port.type)),
                     torch_type(port.type.dtype), port.type.rank(),
                     default_value ? fmt::format(", default={}", module.add_weight(*default_value)) : "");
}

std::string state_entry(Module& module, const Input& input, const Type& type, const Interface& interface) {
  const auto start = interface.starts.find(input.name);
  const Port port{input.name.substr(kStateMark.size()), {carrier_of(type.dtype), type.shape}};
  return fmt::format(
      "({}, {})",
      port_entry(module, port, start == interface.starts.end() ? std::nullopt : std::optional(start->second)),
      extents_of(static_extents(type.shape).value()));
}

}  // namespace

Script::Script(const Schedule& schedule, const Interface& interface, const Dialect& dialect) {
  Texts sources = {"torch/python/operations.py", "torch/python/shell.py"};
  if (!dialect.source.empty()) sources.emplace_back(dialect.source);
  Module module(sources);
  const Graph& graph = *schedule.graph;
  Texts inputs;
  Texts wanted;
  Texts states;
  for (const Input& input : graph.inputs()) {
    if (is_state(input.name)) {
      states.push_back(state_entry(module, input, graph[input.node].type, interface));
      continue;
    }
    const Port& port = *std::ranges::find(interface.inputs, input.name, &Port::name);
    inputs.push_back(port_entry(module, port, input.default_value));
    wanted.push_back(fmt::format("input '{}' must be {}", port.name, to_string(port.type)));
  }
  Texts outputs;
  for (const Port& port : interface.outputs) outputs.push_back(port_entry(module, port));
  Forward forward = write_forward(module, schedule, wanted, dialect.kernels);
  for (std::string& region : forward.regions) region = string_literal(region);

  weights_ = module.weights();
  weights_bytes_ = kAlignment;
  Texts weights;
  std::string hashes;
  for (const Tensor& weight : weights_) {
    const DType dtype = carrier_of(weight.dtype());
    weights.push_back(fmt::format("({}, {}, {})", torch_type(dtype), extents_of(weight.extents()), weights_bytes_));
    weights_bytes_ += weight.bytes() + padding_after(weight);
    hashes += weights.back() + content_key(bytes_of(weight));
  }
  header_ = std::string(kWeightsMark) + content_key(hashes);

  fields_ = list_field("inputs", inputs) + list_field("outputs", outputs) + list_field("states", states) +
            list_field("regions", forward.regions) +
            fmt::format("    forward=forward,\n    choose_device={},\n", dialect.choose_device) +
            list_field("weights", weights);
  code_ = module.functions() + "\n\n" + forward.definition + std::string(kLoad);
  const std::string support = module.support_for(code_ + fields_ + "Program" + std::string(kClosing));
  code_ = fmt::format(kOpening, dialect.name, dialect.imports) + code_ +
          "\n\n# From here on, nothing is particular to the model but PROGRAM, at the end.\n" + support;
}

void Script::write_weights(const std::function<void(std::string_view)>& write) const {
  write(header_ + std::string(kAlignment - header_.size(), '\0'));
  for (const Tensor& weight : weights_) {
    write(bytes_of(weight));
    write(std::string(padding_after(weight), '\0'));
  }
}

std::string Script::text(const std::string& weights_file) const {
  std::string place = fmt::format("    weights_file={},\n    weights_base64=\"\",\n", string_literal(weights_file));
  if (weights_file.empty()) {
    std::string bytes;
    write_weights([&](std::string_view part) { bytes += part; });
    place = "    weights_file=None,\n    weights_base64=(\n" + base64_lines(bytes) + "    ),\n";
  }
  return fmt::format("{}\n\nPROGRAM = Program(\n{}    weights_header=b{},\n    weights_bytes={},\n{})\n{}", code_,
                     fields_, string_literal(header_), weights_bytes_, place, kClosing);
}

}  // namespace tenon::torch
