// Choosing how the constant matrices of products are held. Each choice becomes a `dequantize`, which is then lowered.
#include "opt/weight_storage.h"

#include <algorithm>
#include <map>

#include <numeric>
#include "ir/rewrite.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/prepared.h"
#include "ops/schemes.h"
#include "ops/small_types.h"
#include "ops/strips.h"
#include "opt/narrow_form.h"
#include "opt/passes.h"

namespace tenon {
namespace {

/// A smaller matrix is left in f32.
constexpr int64_t kFewestElements = 4097;

/// A matrix with a row for each column of a product: a node, or its transpose.
struct Matrix {
  NodeId root;
  bool transposed = false;

  auto operator<=>(const Matrix&) const = default;
};

/// Gives a `dequantize` in place of the matrix, or nothing. `left` holds the values that it multiplies.
using Chooser = std::function<std::optional<Value>(Value matrix, const std::vector<Value>& left)>;

class Replacement {
 public:
  explicit Replacement(const Graph& graph) : graph_(graph), constant_(constant_nodes(graph)) {
    const std::vector<bool> live = live_nodes(graph);
    for (int32_t index = 0; index < graph.size(); ++index) {
      const Node& node = graph[{index}];
      const std::optional<Matrix> matrix = live[index] ? matrix_read_by(node) : std::nullopt;
      if (!matrix) continue;
      if (node.op == Op::contract) {
        left_[*matrix].push_back(node.operands[0]);
      } else if (graph.operand(node).op != Op::constant) {
        // A table that is computed would be computed whole for each lookup.
        left_.try_emplace(*matrix);
      }
    }
  }

  /// The graph with the choices made, if there are any.
  std::optional<Graph> run(const Chooser& choose) {
    if (left_.empty()) return std::nullopt;
    Graph source = graph_;
    // The choices are made at the end of a copy, where all of a matrix's uses are at hand.
    for (const auto& [matrix, ids] : left_) {
      source.current_origin = source[matrix.root].origin;
      std::vector<Value> left;
      for (const NodeId id : ids) left.push_back({&source, id});
      const Value root{&source, matrix.root};
      if (const std::optional<Value> chosen = choose(matrix.transposed ? transpose(root) : root, left))
        chosen_[matrix] = chosen->id;
    }
    if (chosen_.empty()) return std::nullopt;
    return rewrite(source, [&](Rewriting& rewriting, NodeId id) { return replace(rewriting, id); });
  }

 private:
  /// The large constant matrix that a product multiplies by, or that a gather takes rows from.
  std::optional<Matrix> matrix_read_by(const Node& node) const {
    const bool multiplies =
        node.op == Op::contract && node.type.dtype == DType::f32 && !node.strict && !constant_[node.operands[0].index];
    if (!multiplies && !takes_rows(graph_, node)) return std::nullopt;
    Matrix matrix{node.operands[multiplies ? 1 : 0], multiplies};
    const Type& type = graph_[matrix.root].type;
    if (!constant_[matrix.root.index] || type.rank() != 2 || product(type.shape).offset() < kFewestElements ||
        type.shape[multiplies ? 0 : 1].offset() < kGroupSize)
      return std::nullopt;
    for (;; matrix.root = graph_[matrix.root].operands[0]) {
      const Node& step = graph_[matrix.root];
      const bool widens =
          step.is(Function::cast) && is_half(graph_.operand(step).type.dtype) && step.type.dtype == DType::f32;
      const bool keeps = step.op == Op::reshape && graph_.operand(step).type == step.type;
      if (step.op != Op::transpose && !widens && !keeps) return matrix;
      matrix.transposed ^= step.op == Op::transpose && step.integers[0] != 0;
    }
  }

  /// Copies a choice, whose own nodes follow those that the rewrite visits.
  NodeId copy(Rewriting& rewriting, NodeId id) {
    if (rewriting.counterparts[id.index].valid()) return rewriting.counterparts[id.index];
    Node node = rewriting.from[id];
    for (NodeId& operand : node.operands) operand = copy(rewriting, operand);
    return rewriting.counterparts[id.index] = rewriting.to.add(std::move(node));
  }

  NodeId replace(Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    const std::optional<Matrix> matrix = matrix_read_by(graph_[id]);
    if (!matrix || !chosen_.contains(*matrix)) return rewriting.to.add(std::move(node));
    const Value chosen{&rewriting.to, copy(rewriting, chosen_.at(*matrix))};
    if (node.op == Op::contract) {
      node.operands[1] = transpose(chosen).id;
      return rewriting.to.add(std::move(node));
    }
    const DType dtype = std::exchange(node.type.dtype, DType::f32);
    node.operands[0] = chosen.id;
    return cast({&rewriting.to, rewriting.to.add(std::move(node))}, dtype).id;
  }

  const Graph& graph_;
  std::vector<bool> constant_;
  std::map<Matrix, std::vector<NodeId>> left_;
  std::map<Matrix, NodeId> chosen_;
};

/// Whether both sides are bytes in a way that lets the model's own integers be multiplied.
bool is_integer_product(const NarrowForm& right, const std::vector<Value>& left) {
  const auto is_bytes = [](const std::optional<NarrowForm>& form) {
    return form && (form->storage == DType::u8 || form->storage == DType::i8);
  };
  return is_bytes(right) && (!right.scale || right.scale->size(1) == repeated_block(*right.scale)) &&
         std::ranges::any_of(left, [&](Value value) { return is_bytes(narrow_form(value)); });
}

/// The levels as codes that kernels read. They take two of the 8-bit floats, into which or into bf16 the others fit.
Quantized codes_of(const NarrowForm& form) {
  if (form.is_integer()) {
    const int zero = -static_cast<int>(Scalar::lowest(form.storage).to_double());
    return {cast(cast(form.levels, DType::i32) + zero, DType::u8), bits_of(form.storage), zero};
  }
  const bool is_read = is_half(form.storage) || form.storage == DType::fp8 || form.storage == DType::fp8_e5m2;
  const DType dtype = is_read ? form.storage : form.storage == DType::fp4 ? DType::fp8 : DType::bf16;
  return {is_small(dtype) ? encode(form.levels, dtype, {.saturate = false}) : cast(form.levels, dtype)};
}

std::optional<Value> in_own_bits(const NarrowForm& form) {
  if (form.zeros && !form.is_integer()) return std::nullopt;
  const int64_t length = form.levels.size(1).offset();
  int64_t block = form.scale ? repeated_block(*form.scale) : length;
  if (const int64_t other = form.zeros ? repeated_block(*form.zeros) : length; other != length)
    block = block == length ? other : std::gcd(block, other);
  if (block != length && block % (kGroupSize / 2) != 0) return std::nullopt;
  if (block != length && block % kGroupSize != 0) block = kGroupSize / 2;

  const auto by_blocks = [&](Value each) {
    const Value firsts = slice(each, 1, {0, ceil_div(length, block), block});
    const DType dtype = narrowest_type(each);
    return cast(firsts, !is_small(dtype) ? dtype : encoding_of(dtype).is_float() ? DType::bf16 : DType::i8);
  };
  Quantized matrix = codes_of(form);
  matrix.is_exact = true;
  matrix.precision = form.precision;
  if (form.scale) matrix.scale = {by_blocks(*form.scale)};
  if (form.zeros) matrix.zeros = by_blocks(*form.zeros);
  return dequantize(matrix, block);
}

/// The `dequantize` that the matrix is already, but for padding.
const Node* dequantize_under(Value matrix) {
  while (matrix.node().is_view()) matrix = matrix.operand();
  return matrix.node().is(Composite::dequantize) ? &matrix.node() : nullptr;
}

/// Whether the value is an RMS norm, perhaps with a gain.
bool is_normed(Value value) {
  const auto is_norm = [](Value x) { return x.node().is(Composite::rms_norm); };
  return is_norm(value) ||
         (value.node().is(Function::multiply) && (is_norm(value.operand(0)) || is_norm(value.operand(1))));
}

Graph keep_narrow(const Graph& graph, int most_bits) {
  const Chooser choose = [&](Value matrix, const std::vector<Value>& left) -> std::optional<Value> {
    const std::optional<NarrowForm> form = narrow_form(matrix);
    if (!form || bits_of(form->storage) > most_bits || is_integer_product(*form, left)) return std::nullopt;
    const std::optional<Value> own = in_own_bits(*form);
    return own || !is_half(form->precision) || most_bits < 16 ? own : in_own_bits({matrix, form->precision});
  };
  std::optional<Graph> replaced = Replacement(graph).run(choose);
  return replaced ? lower_quantized(std::move(*replaced)) : graph;
}

}  // namespace

Graph quantize_weights(Graph graph, const Scheme& scheme) {
  const Chooser choose = [&](Value matrix, const std::vector<Value>& left) -> std::optional<Value> {
    const Node* known = dequantize_under(matrix);
    if (left.empty() || (known != nullptr && format_of(*known).bits <= scheme.bits)) return std::nullopt;
    const std::optional<NarrowForm> form = narrow_form(matrix);
    if (form && (bits_of(form->storage) <= scheme.bits || is_integer_product(*form, left))) return std::nullopt;
    return stored_as(matrix, scheme);
  };
  std::optional<Graph> replaced = Replacement(graph).run(choose);
  return replaced ? std::move(*replaced) : std::move(graph);
}

Graph keep_weights_narrow(const Graph& graph) { return keep_narrow(graph, /*most_bits=*/16); }

Graph keep_small_weights_narrow(const Graph& graph) { return keep_narrow(graph, /*most_bits=*/8); }

Graph strip_normed_products(const Graph& graph) {
  const Chooser choose = [](Value matrix, const std::vector<Value>& left) -> std::optional<Value> {
    if (left.empty() || matrix.dtype() != DType::f32 || mod(matrix.size(1), kGroupSize) != 0 ||
        !std::ranges::all_of(left, is_normed))
      return std::nullopt;
    return dequantize({.codes = matrix, .is_exact = true});
  };
  std::optional<Graph> replaced = Replacement(graph).run(choose);
  return replaced ? lower_quantized(std::move(*replaced)) : graph;
}

}  // namespace tenon
