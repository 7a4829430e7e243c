#include "plugin/c_operator.h"

#include <algorithm>
#include <deque>
#include <exception>

#include "plugin/c_values.h"
#include "support/error.h"

namespace tenon {
namespace {

/// A `tenon_call`, with the memory that it points into.
class CallView {
 public:
  CallView(const tenon_operator& entry, const CustomAttributes& attributes) : context_(entry.context) {
    for (const CustomAttribute& attribute : attributes) attributes_.push_back(convert(attribute));
  }

  void add_inputs(std::span<const Tensor> inputs) {
    for (const Tensor& input : inputs) inputs_.push_back(view_of(held_.emplace_back(aligned(input))));
  }
  void add_inputs(std::span<const Type> inputs) {
    for (const Type& input : inputs) inputs_.push_back(handles.view_of(input));
  }

  tenon_call call(size_t result_count, const tenon_tensor* results = nullptr) const {
    return {context_,
            static_cast<int32_t>(inputs_.size()),
            inputs_.data(),
            static_cast<int32_t>(attributes_.size()),
            attributes_.data(),
            static_cast<int32_t>(result_count),
            results};
  }

  SizeHandles handles;

 private:
  struct Lists {
    std::vector<int64_t> integers;
    std::vector<double> reals;
    std::vector<const char*> texts;
    tenon_tensor tensor;
  };

  tenon_attribute convert(const CustomAttribute& attribute) {
    Lists& lists = lists_.emplace_back(Lists{.reals = attribute.reals});
    if (attribute.kind == CustomAttribute::Kind::tensor) {
      lists.tensor = view_of(held_.emplace_back(aligned(attribute.tensor)));
      return {.name = attribute.name.c_str(), .count = 1, .tensor = &lists.tensor};
    }
    for (const Size& integer : attribute.integers) lists.integers.push_back(handles.number_of(integer));
    if (const std::optional<Extents> known = static_extents(attribute.integers)) {
      lists.integers = *known;
      lists.reals.insert(lists.reals.end(), known->begin(), known->end());
    }
    for (const std::string& text : attribute.texts) lists.texts.push_back(text.c_str());
    const auto data = [](const auto& list) { return list.empty() ? nullptr : list.data(); };
    const size_t count = std::max({lists.integers.size(), lists.reals.size(), lists.texts.size()});
    return {attribute.name.c_str(), static_cast<int32_t>(count), data(lists.integers), data(lists.reals),
            data(lists.texts)};
  }

  void* context_;
  std::deque<Lists> lists_;
  std::vector<Tensor> held_;
  std::vector<tenon_attribute> attributes_;
  std::vector<tenon_tensor> inputs_;
};

/// No exception may pass through the plugin, so the first is kept until its shape rule has returned.
class SizeArithmetic : public tenon_sizes {
 public:
  SizeArithmetic(Graph& graph, SizeHandles& handles)
      : tenon_sizes{combine_sizes, require_sizes}, graph_(graph), handles_(handles) {}

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  template <typename Work>
  static void attempt(tenon_sizes* sizes, const Work& work) {
    auto& self = *static_cast<SizeArithmetic*>(sizes);
    try {
      work(self);
    } catch (...) {
      if (!self.failure_) self.failure_ = std::current_exception();
    }
  }

  static Size apply(const Size& left, tenon_arithmetic how, const Size& right) {
    switch (how) {
      case TENON_ADD: return left + right;
      case TENON_SUBTRACT: return left - right;
      case TENON_MULTIPLY: return left * right;
      case TENON_MIN: return min(left, right);
      case TENON_MAX: return max(left, right);
      case TENON_DIVIDE:
        if (at_most(1, right) == Truth::no) fail("it divided a size by {}", to_string(right));
        return floor_div(left, right);
    }
    fail("it asked for arithmetic that does not exist");
  }

  static int64_t combine_sizes(tenon_sizes* sizes, int64_t left, tenon_arithmetic how, int64_t right) {
    int64_t result = 0;
    attempt(sizes, [&](SizeArithmetic& self) {
      result = self.handles_.number_of(apply(self.handles_.size_of(left), how, self.handles_.size_of(right)));
    });
    return result;
  }

  static void require_sizes(tenon_sizes* sizes, int64_t left, tenon_relation how, int64_t right, const char* message) {
    attempt(sizes, [&](SizeArithmetic& self) {
      self.graph_.require({self.handles_.size_of(left), how == TENON_EQUAL ? Relation::equal : Relation::at_most,
                           self.handles_.size_of(right), message != nullptr ? message : "{0} does not suit {1}"});
    });
  }

  Graph& graph_;
  SizeHandles& handles_;
  std::exception_ptr failure_;
};

std::vector<OpenType> apply_shape_rule(const tenon_operator& entry, Graph& graph, std::span<const Type> inputs,
                                       const CustomAttributes& attributes, size_t wanted) {
  if (wanted > TENON_MAX_RESULTS) fail("an operator has at most {} results", int{TENON_MAX_RESULTS});
  CallView view(entry, attributes);
  view.add_inputs(inputs);
  const tenon_call call = view.call(wanted);
  SizeArithmetic arithmetic(graph, view.handles);
  std::vector<tenon_tensor> results(TENON_MAX_RESULTS);
  tenon_error error{};
  const tenon_status status = entry.shape_rule(&call, &arithmetic, results.data(), &error);
  arithmetic.rethrow();
  check_status(status, error);
  std::vector<OpenType> types;
  for (const tenon_tensor& result : results) {
    if (is_absent(result)) break;
    OpenType& type = types.emplace_back(OpenType{checked_dtype(result)});
    for (const int64_t size : std::span(result.shape, result.rank))
      type.sizes.push_back(size == TENON_MEASURED ? std::nullopt : std::optional(view.handles.size_of(size)));
  }
  return types;
}

Extents apply_measure(const tenon_operator& entry, std::span<const Tensor> inputs, const CustomAttributes& attributes,
                      size_t count) {
  CallView view(entry, attributes);
  view.add_inputs(inputs);
  const tenon_call call = view.call(0);
  Extents sizes(count);
  tenon_error error{};
  check_status(entry.measure(&call, sizes.data(), &error), error);
  return sizes;
}

CustomOperator::Work work_of(const std::shared_ptr<const tenon_operator>& entry, tenon_compute function) {
  if (function == nullptr) return nullptr;
  return [entry, function](std::span<const Tensor> inputs, const CustomAttributes& attributes, std::span<Tensor> to) {
    CallView view(*entry, attributes);
    view.add_inputs(inputs);
    std::vector<tenon_tensor> results;
    std::vector<void*> outputs;
    for (Tensor& result : to) {
      results.push_back(view_of(result));
      outputs.push_back(result.mutable_data());
    }
    const tenon_call call = view.call(results.size(), results.data());
    tenon_error error{};
    check_status(function(&call, outputs.data(), &error), error);
  };
}

}  // namespace

std::shared_ptr<const CustomOperator> operator_of(const std::shared_ptr<const tenon_operator>& entry) {
  CustomOperator custom{.domain = entry->domain != nullptr ? entry->domain : "",
                        .name = entry->name,
                        .compute = work_of(entry, entry->compute),
                        .gradient = work_of(entry, entry->gradient)};
  custom.shape_rule = [entry](Graph& graph, std::span<const Type> inputs, const CustomAttributes& attributes,
                              size_t wanted) { return apply_shape_rule(*entry, graph, inputs, attributes, wanted); };
  if (entry->measure != nullptr) {
    custom.measure = [entry](std::span<const Tensor> inputs, const CustomAttributes& attributes,
                             std::span<const CustomOperator::Axis> open) {
      return apply_measure(*entry, inputs, attributes, open.size());
    };
  }
  return std::make_shared<const CustomOperator>(std::move(custom));
}

}  // namespace tenon
