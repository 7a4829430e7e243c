#include "backend/mlir/definitions.h"

#include <fmt/format.h>

#include "backend/mlir/spelling.h"
#include "backend/mlir/stages.h"
#include "backend/mlir/tensors.h"
#include "support/error.h"

namespace tenon::mlir {
namespace {

/// A larger constant is kept at the end of the file.
constexpr int64_t kMostInlineElements = 64;

/// All of the function that follows its name. Its assertions' messages are added to `key`.
std::string write_function(Unit unit, std::string& key) {
  unit.in_place = false;
  const Graph& graph = unit.graph;
  Writer w(Writer::Locations::written);
  w.origin = graph[unit.anchor].origin;
  const auto allocate = [&](const Type& type) { return empty_tensor(w, type); };
  Surroundings around{.fidelity = Fidelity::idiomatic, .allocate = allocate, .outline = allocate};
  around.on_fault = [&](const Ssa& holds, NodeId culprit, const Ssas& shown) {
    const Node& node = graph[culprit];
    const char* usual = shown.empty() ? "integer division by zero" : "an index is out of range";
    const std::string message = locate(node.origin, node.op == Op::check ? node.message : usual);
    key += message;
    assert_that(w, holds, message);
  };
  for (const Input& input : graph.inputs()) around.inputs.push_back(w.fresh(shaped_type(graph[input.node].type)));
  Ssas arguments = around.inputs;
  for (size_t position = 0; position < unit.parameter_count; ++position)
    w.define(Size::symbol(parameter_name(position)), arguments.emplace_back(w.fresh("index")));
  const Type& type = graph[graph.outputs()[0].node].type;
  const std::string body = w.region([&] {
    around.destination = allocate(type);
    w.finish("return", {write_unit(w, unit, around)});
  });
  return fmt::format("({}) -> {} {}{}\n", declarations_of(arguments), shaped_type(type), body, location(w.origin));
}

}  // namespace

std::string Definitions::function_for(const Call& call) {
  const Node& anchor = call.unit.graph[call.unit.anchor];
  if (anchor.op == Op::external)
    throw Error(
        locate(anchor.origin, name_of(anchor) + " runs only in the interpreter, so it cannot be written as MLIR"));
  std::string key = call.key;
  const std::string text = write_function(call.unit, key);
  const auto [entry, is_new] = names_.emplace(key, "kernel" + std::to_string(names_.size()));
  if (is_new) functions_ += "\nfunc.func private @" + entry->second + text;
  return entry->second;
}

std::string Definitions::attribute_for(const Tensor& tensor) {
  const std::string type = " : " + shaped_type({tensor.dtype(), shape_of(tensor.extents())});
  if (tensor.count() <= kMostInlineElements || tensor.dtype() == DType::boolean) return dense_literal(tensor) + type;
  resources_.push_back(tensor);
  return fmt::format("dense_resource<weight{}>{}", resources_.size() - 1, type);
}

void Definitions::append_to(std::string& text) const {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  text += functions_;
  if (resources_.empty()) return;
  text += "\n{-#\n  dialect_resources: {\n    builtin: {";
  for (size_t number = 0; number < resources_.size(); ++number) {
    // A blob starts with its alignment.
    text += fmt::format("{}\n      weight{}: \"0x40000000", number > 0 ? "," : "", number);
    for (const std::byte byte : std::span(resources_[number].data(), resources_[number].bytes())) {
      text += kDigits[static_cast<int>(byte) >> 4];
      text += kDigits[static_cast<int>(byte) & 15];
    }
    text += '"';
  }
  text += "\n    }\n  }\n#-}\n";
}

}  // namespace tenon::mlir
