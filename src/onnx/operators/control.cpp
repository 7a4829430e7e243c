// Branches and loops whose course is known at import, which are replaced by the nodes that they would run.
#include <algorithm>

#include "onnx/operators.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// The most times that a body is unrolled.
constexpr int64_t kMaxIterations = 1024;

Value tensor_in(const Datum& datum, std::string_view what) {
  const Value* value = std::get_if<Value>(&datum);
  if (value == nullptr) fail("its {} must be a tensor, but is {}", what, describe(datum));
  return *value;
}

bool holds(Call& call, Value condition) { return call.constants(reshape(condition, {}), "condition")[0] != 0; }

Results branch(Call& call) {
  const GraphProto& then_branch = call.subgraph("then_branch");
  const GraphProto& else_branch = call.subgraph("else_branch");
  return call.inline_graph(holds(call, call.single(0)) ? then_branch : else_branch, {});
}

/// A body that is applied again and again. Its first outputs are carried to the next time, and the rest gathered.
class Unrolling {
 public:
  Unrolling(Call& call, Results carried) : call_(call), body_(call.subgraph("body")), carried_(std::move(carried)) {
    if (body_.outputs.size() < carried_.size()) {
      fail("its body must give at least {} outputs, but gives {}", carried_.size(), body_.outputs.size());
    }
    gathered_.resize(body_.outputs.size() - carried_.size());
  }

  /// Applies the body to `before`, the carried values and `after`.
  void step(Results before, const Results& after) {
    if (++steps_ > kMaxIterations) fail("it runs more than {} times, which is not supported", kMaxIterations);
    before.insert(before.end(), carried_.begin(), carried_.end());
    before.insert(before.end(), after.begin(), after.end());
    const Results results = call_.inline_graph(body_, before);
    std::copy_n(results.begin(), carried_.size(), carried_.begin());
    for (size_t index = 0; index < gathered_.size(); ++index) {
      gathered_[index].push_back(tensor_in(results[carried_.size() + index], "body's gathered output"));
    }
  }

  const Results& carried() const { return carried_; }
  const std::vector<Sequence>& gathered() const { return gathered_; }

 private:
  Call& call_;
  const GraphProto& body_;
  Results carried_;
  std::vector<Sequence> gathered_;
  int64_t steps_ = 0;
};

Value stack(Sequence items, int64_t axis) {
  if (items.empty()) fail("it never runs, so the shape of what it gathers is unknown");
  for (Value& item : items) item = unsqueeze(item, axis);
  return concat(std::move(items), axis);
}

Results data_between(Call& call, size_t first, size_t end) {
  Results data;
  for (size_t position = first; position < end; ++position) data.push_back(call.datum(position));
  return data;
}

Results loop(Call& call) {
  const int64_t trips = call.has(0) ? call.constants(call.single(0), "trip count")[0] : kMaxIterations + 1;
  Results carried = data_between(call, 2, call.input_count());
  carried.insert(carried.begin(), call.has(1) ? call.single(1) : fill(call.graph(), Scalar::of(DType::boolean, 1)));
  Unrolling unrolling(call, std::move(carried));
  for (int64_t trip = 0; trip < trips; ++trip) {
    if (call.has(1) && !holds(call, tensor_in(unrolling.carried()[0], "condition"))) break;
    unrolling.step({size_value(call.graph(), trip)}, {});
  }
  Results results(unrolling.carried().begin() + 1, unrolling.carried().end());
  for (const Sequence& items : unrolling.gathered()) results.emplace_back(stack(items, 0));
  return results;
}

/// The attribute with an integer for each of `count` tensors, all 0 by default.
Integers one_for_each(Call& call, std::string_view name, size_t count) {
  const Integers values = call.integers(name, Integers(count, 0));
  if (values.size() != count) fail("its attribute '{}' must have {} elements, but has {}", name, count, values.size());
  return values;
}

Results scan(Call& call) {
  if (call.opset() < 9) fail("the batched Scan of opset 8 is not supported");
  const int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > call.input_count()) fail("it cannot scan {} of {} inputs", count, call.input_count());
  const size_t first = call.input_count() - count;
  const Integers axes = one_for_each(call, "scan_input_axes", count);
  const Integers backwards = one_for_each(call, "scan_input_directions", count);
  const std::optional<int64_t> length = call.input(first).size(axes[0]).constant();
  if (!length) fail("scanning an axis whose size is known only at run time is not supported");

  Unrolling unrolling(call, data_between(call, 0, first));
  for (int64_t step = 0; step < *length; ++step) {
    Results items;
    for (int64_t index = 0; index < count; ++index) {
      const Value whole = with_size(call.input(first + index), axes[index], *length, "it scans lengths of {0} and {1}");
      const int64_t position = backwards[index] != 0 ? *length - 1 - step : step;
      items.emplace_back(squeeze(slice(whole, axes[index], {position, 1}), axes[index]));
    }
    unrolling.step({}, items);
  }
  Results results = unrolling.carried();
  const Integers output_axes = one_for_each(call, "scan_output_axes", unrolling.gathered().size());
  const Integers prepends = one_for_each(call, "scan_output_directions", unrolling.gathered().size());
  for (size_t index = 0; index < output_axes.size(); ++index) {
    Sequence items = unrolling.gathered()[index];
    if (prepends[index] != 0) std::ranges::reverse(items);
    results.emplace_back(stack(std::move(items), output_axes[index]));
  }
  return results;
}

Results sequence_map(Call& call) {
  const size_t length = call.sequence(0).size();
  const Results inputs = data_between(call, 0, call.input_count());
  Unrolling unrolling(call, {});
  for (size_t step = 0; step < length; ++step) {
    Results items;
    for (const Datum& input : inputs) {
      const Sequence* sequence = std::get_if<Sequence>(&input);
      if (sequence != nullptr && sequence->size() != length)
        fail("it maps lengths of {} and {}", length, sequence->size());
      items.push_back(sequence != nullptr ? (*sequence)[step] : input);
    }
    unrolling.step({}, items);
  }
  return {unrolling.gathered().begin(), unrolling.gathered().end()};
}

constexpr Operator kOperators[] = {
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan},
    {"SequenceMap", sequence_map},
};

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

}  // namespace tenon::onnx
