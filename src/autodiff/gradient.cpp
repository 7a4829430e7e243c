#include "autodiff/gradient.h"

#include <algorithm>
#include <numeric>

#include "autodiff/copies.h"
#include "autodiff/recomputation.h"
#include "autodiff/rules.h"
#include "ir/complex.h"
#include "ir/external.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tenon {
namespace autodiff {
namespace {

/// An error that already has its place.
class PlacedError : public Error {
 public:
  using Error::Error;
};

bool is_padded(Value term) { return term.node().op == Op::pad && term.node().scalar.bits == 0; }

/// If the terms are zeros around parts that lie side by side along one axis and fill it, those parts joined.
std::optional<Value> joined_parts(Values terms) {
  if (terms.size() < 2 || !std::ranges::all_of(terms, is_padded)) return std::nullopt;
  const Shape shape = terms[0].shape();
  const int64_t axis = std::ranges::mismatch(shape, terms[0].operand().shape()).in1 - shape.begin();
  if (axis == std::ssize(shape)) return std::nullopt;
  Values parts;
  Size end = 0;
  while (!terms.empty()) {
    const auto next = std::ranges::find(terms, end, [&](Value term) { return term.node().sizes[axis]; });
    if (next == terms.end()) return std::nullopt;
    Shape others = parts.emplace_back(next->operand()).shape();
    end = end + std::exchange(others[axis], shape[axis]);
    if (others != shape) return std::nullopt;
    terms.erase(next);
  }
  return end == shape[axis] ? std::optional(concat(parts, axis)) : std::nullopt;
}

/// Visits the nodes from the results back to the first variable.
class Sweep final : public Backward {
 public:
  Sweep(const Values& ys, const Values& xs)
      : graph_(*ys[0].graph),
        first_(std::ranges::min(xs, {}, [](Value x) { return x.id.index; }).id),
        origin_(graph_.current_origin),
        strict_(std::exchange(graph_.current_strict, false)),
        entries_(graph_.size() - first_.index),
        recomputed_(recomputed_nodes(ys, first_)) {
    for (const Value& x : xs) entry(x.id).is_active = true;
    for (NodeId id = first_; id.index < graph_.size(); ++id.index) entry(id).is_active |= follows_active(graph_[id]);
  }
  Sweep(const Sweep&) = delete;
  ~Sweep() {
    graph_.current_origin = origin_;
    graph_.current_strict = strict_;
  }

  bool wants(Value x) const override { return is_active(x.id); }
  void add(Value x, Value gradient) override {
    Values& terms = entry(x.id).terms;
    terms.push_back(with_shape(gradient, x.shape()));
    // Adding at once lets the terms go. Only those that may be parts of one whole wait.
    if (!is_padded(terms.back())) total(x);
  }
  Value saved(Value x) override { return copier_(x); }

  void run() {
    for (int32_t index = first_.index + static_cast<int32_t>(entries_.size()); index-- > first_.index;) {
      const Value y{&graph_, {index}};
      if (!is_active(y.id) || (entry(y.id).terms.empty() && !y.node().control)) continue;
      graph_.current_origin = backward_origin(y.node().origin);
      try {
        visit(y);
      } catch (const PlacedError&) {
        throw;
      } catch (const Error& error) {
        throw PlacedError(locate(y.node().origin, error.what()));
      }
    }
    graph_.current_origin = origin_;
  }

  /// The sum of what has been added for `x`, if anything has.
  std::optional<Value> total(Value x) {
    Values& terms = entry(x.id).terms;
    if (terms.empty()) return std::nullopt;
    std::optional<Value> sum = joined_parts(terms);
    if (!sum) sum = std::accumulate(terms.begin() + 1, terms.end(), terms[0], [](Value a, Value b) { return a + b; });
    terms = {*sum};
    return sum;
  }

 private:
  struct Entry {
    bool is_active = false;  ///< It is a variable, or changes with one.
    /// Its gradient may be 0 just where its slope is infinite, as in the operand that `where` did not choose.
    bool needs_guard = false;
    Values terms;
  };

  Entry& entry(NodeId id) { return entries_[id.index - first_.index]; }
  bool is_active(NodeId id) const {
    const int64_t position = id.index - first_.index;
    return position >= 0 && position < std::ssize(entries_) && entries_[position].is_active;
  }

  bool follows_active(const Node& node) const {
    const bool is_smooth = is_float(node.type.dtype) || is_complex(node.type.dtype);
    return (is_smooth || node.op == Op::branch || node.op == Op::loop) && !hints_of(node.origin).no_grad &&
           std::ranges::any_of(node.operands, [&](NodeId id) { return is_active(id); });
  }

  void visit(Value y) {
    const Node& node = y.node();
    if (node.control) return visit_control(y);
    if (is_complex(y.dtype()) || (node.op == Op::map && is_complex(y.operand().dtype())))
      fail("gradients do not pass through complex numbers");
    const Value g = *total(y);
    if (!follows_active(node)) return;
    switch (node.op) {
      case Op::map: return visit_map(y, g);
      case Op::reshape: return give(y.operand(), [&] { return reshape(g, y.operand().shape()); });
      case Op::check: return give(y.operand(), [&] { return g; });
      case Op::transpose: return transpose_rule(*this, y, g);
      case Op::broadcast: return broadcast_rule(*this, y, g);
      case Op::slice: return slice_rule(*this, y, g);
      case Op::pad: return pad_rule(*this, y, g);
      case Op::window: return window_rule(*this, y, g);
      case Op::concat: return concat_rule(*this, y, g);
      case Op::reduce: return reduce_rule(*this, y, g);
      case Op::scan: return scan_rule(*this, y, g);
      case Op::contract: return contract_rule(*this, y, g);
      case Op::gather: return gather_rule(*this, y, g);
      case Op::scatter: return scatter_rule(*this, y, g);
      case Op::call: return call_rule(*this, y, g);
      case Op::external: return visit_external(y, g);
      default: return;  // A result waits for its branch or loop.
    }
  }

  void visit_map(Value y, Value g) {
    const Node& node = y.node();
    const bool scales = std::ranges::any_of(node.operands, [&](NodeId id) { return graph_[id].op == Op::fill; });
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const Value x = y.operand(position);
      std::optional<Value> term = wants(x) ? map_gradient(*this, y, g, position) : std::nullopt;
      if (!term) continue;
      const bool is_plain = *term == g || node.is(Function::select) || (scales && node.is(Function::multiply));
      if (entry(y.id).needs_guard && !is_plain) term = where(is_equal(g, 0) & is_nan(*term), 0, *term);
      entry(x.id).needs_guard |=
          entry(y.id).needs_guard || node.is(Function::select) || (node.is(Function::divide) && position == 1);
      add(x, *term);
    }
  }

  void visit_external(Value y, Value g) {
    const External& external = *y.node().external;
    if (!external.gradient) fail("{} has no gradient", external.name);
    for (size_t position = 0; position < y.node().operands.size(); ++position) {
      if (!wants(y.operand(position))) continue;
      const NodeId term = external.gradient(graph_, y.id, g.id, position);
      if (term.valid()) add(y.operand(position), {&graph_, term});
    }
  }

  void visit_control(Value control) {
    Seeds seeds;
    for (const NodeId id : results_of(graph_, control.id)) seeds.push_back(total({&graph_, id}));
    if (std::ranges::none_of(seeds, &std::optional<Value>::has_value)) return;
    (control.node().op == Op::branch ? branch_rule : loop_rule)(*this, control, seeds);
  }

  Graph& graph_;
  NodeId first_;
  Origin origin_;
  bool strict_;
  std::vector<Entry> entries_;
  std::set<NodeId> recomputed_;
  Copier copier_{[this](Value x) { return recomputed_.contains(x.id); }};
};

}  // namespace

Value zeros_like(Value like) { return fill(*like.graph, Scalar::of(like.dtype(), 0), like.shape()); }

Value with_shape(Value x, const Shape& shape) {
  if (x.rank() != shape.size()) fail("a gradient for the shape {} cannot be {}", to_string(shape), to_string(x.type()));
  for (int axis = 0; axis < x.rank(); ++axis)
    x = with_size(x, axis, shape[axis], "a gradient has a size of {0} for {1}");
  return x;
}

bool is_part_of(Value inner, Value outer) {
  return inner.node().op == outer.node().op && inner.node().origin == outer.node().origin &&
         inner.id.index + 1 == outer.id.index;
}

}  // namespace autodiff

Values gradients(const Values& ys, const Values& seeds, const Values& xs) {
  expect(ys.size() == seeds.size(), "each result has a seed");
  Values results;
  for (const Value& x : xs) {
    if (!is_float(x.dtype())) fail("a gradient needs floats, but was asked for {}", to_string(x.type()));
  }
  if (ys.empty() || xs.empty()) {
    for (const Value& x : xs) results.push_back(autodiff::zeros_like(x));
    return results;
  }
  autodiff::Sweep sweep(ys, xs);
  for (size_t position = 0; position < ys.size(); ++position)
    sweep.give(ys[position], [&] { return cast(seeds[position], ys[position].dtype()); });
  sweep.run();
  for (const Value& x : xs) {
    const std::optional<Value> total = sweep.total(x);
    results.push_back(total ? *total : autodiff::zeros_like(x));
  }
  return results;
}

Values gradients(Value y, const Values& xs) {
  return gradients({y}, {fill(*y.graph, Scalar::of(y.dtype(), 1), y.shape())}, xs);
}

}  // namespace tenon
