// How the results of blocks, which are only tensors, stand for sequences, optionals and strings.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "onnx/call.h"
#include "ops/control.h"

namespace tenon::onnx {

/// The tensor that `datum` must be. Messages call it `what`.
Value tensor_in(const Datum& datum, std::string_view what);

/// For each result, the items of the ragged sequence that it must become, if any.
using RaggedTypes = std::vector<std::optional<ItemType>>;
/// `results` with those made so.
Results made_ragged(Graph& graph, Results results, const RaggedTypes& types);

/// The tensors of each datum in turn.
Values flattened(std::span<const Datum> data);
/// `pattern` with its tensors replaced, in order, by the first of `values`.
Results regrouped(Results pattern, const Values& values);

/// What a datum is made of, which outlives the block that made it.
struct Form {
  /// Sizes from the symbol number `first_inner` on belong to the block.
  Form(const Datum& datum, int64_t first_inner);

  size_t kind;
  size_t tensors;
  bool is_sequence;
  bool is_ragged;
  std::optional<ItemType> items;
};

/// The items of a ragged sequence that can stand for both, or nothing if they have one form as they are.
/// Throws `VaryingType` if neither is so.
std::optional<ItemType> meeting(const Form& first, const Form& second);

/// Whether all that `body` does with its input at position `input` is to append to it, and give it as output `output`.
bool only_appends(const GraphProto& body, size_t input, size_t output);

}  // namespace tenon::onnx
