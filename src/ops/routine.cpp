#include "ops/routine.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "ir/external.h"
#include "support/error.h"

namespace tenon {
namespace {

using Values = std::vector<Value>;

constexpr int64_t kAlignment = 64;

std::vector<Type> types_of(const Values& values) {
  std::vector<Type> types;
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

/// Where each result starts among the bytes of all, and then their end.
Shape offsets_of(const std::vector<Type>& types) {
  Shape offsets = {0};
  for (const Type& type : types)
    offsets.push_back(offsets.back() + round_up(product(type.shape) * size_of(type.dtype), kAlignment));
  return offsets;
}

/// The functions of the nodes of one call. A node has one value, so several results come as one block of bytes, from
/// which further nodes take them. Those also read the inputs, to which their gradients go. The `sizes` of each node are
/// the routine's, and then those of all the results.
class Callee : public std::enable_shared_from_this<Callee> {
 public:
  Callee(Routine routine, const std::vector<Type>& inputs, size_t size_count, std::vector<Type> results)
      : routine_(std::move(routine)), input_count_(inputs.size()), size_count_(size_count), types_(std::move(results)) {
    whole_ = {.name = routine_.name,
              .compute = [this](std::span<const Tensor> operands, const Extents&) { return compute(operands); },
              .backend = routine_.backend,
              .operations = routine_.operations.empty() ? std::vector{routine_.name} : routine_.operations};
    for (size_t result = 0; types_.size() > 1 && result < types_.size(); ++result) {
      const auto take = [this, result](std::span<const Tensor> operands, const Extents&) {
        return split(operands[0], sizes_in(operands))[result];
      };
      parts_.push_back({.name = routine_.name, .compute = take, .backend = routine_.backend});
      parts_.back().operations.emplace();
    }
    if (routine_.gradient) add_gradients(inputs);
  }

  Values call(Graph& graph, Values inputs, Shape sizes, const std::vector<Type>& types) const {
    for (const Type& type : types) sizes.insert(sizes.end(), type.shape.begin(), type.shape.end());
    if (inputs.empty()) inputs.push_back(size_value(graph, 0));
    const Type type = parts_.empty() ? types[0] : Type{DType::u8, {offsets_of(types).back()}};
    const Value whole = add(whole_, type, inputs, sizes);
    return parts_.empty() ? Values{whole} : take_parts(whole, inputs, sizes);
  }

 private:
  void add_gradients(const std::vector<Type>& inputs) {
    std::vector<Type> given = inputs;
    for (int copy = 0; copy < 2; ++copy) given.insert(given.end(), types_.begin(), types_.end());
    backward_ = std::make_shared<Callee>(Routine{"the gradient of " + routine_.name, routine_.gradient}, given,
                                         size_count_, inputs);
    for (size_t result = 0; result < types_.size(); ++result) {
      External& external = parts_.empty() ? whole_ : parts_[result];
      external.gradient = [this, result](Graph& graph, NodeId id, NodeId gradient, size_t position) {
        return differentiate({&graph, id}, result, {&graph, gradient}, position);
      };
    }
  }

  Value add(const External& external, const Type& type, const Values& operands, const Shape& sizes) const {
    return emit({.op = Op::external, .type = type, .sizes = sizes, .external = {shared_from_this(), &external}},
                operands);
  }

  Values take_parts(Value whole, Values operands, const Shape& sizes) const {
    operands.insert(operands.begin(), whole);
    Values results;
    for (const Type& type : result_types(sizes)) results.push_back(add(parts_[results.size()], type, operands, sizes));
    return results;
  }

  /// The results' types as they are in a node with these `sizes`, which passes may have changed since the call.
  std::vector<Type> result_types(const Shape& sizes) const {
    std::vector<Type> types = types_;
    auto next = sizes.end();
    for (auto type = types.rbegin(); type != types.rend(); ++type) {
      next -= type->rank();
      std::copy_n(next, type->rank(), type->shape.begin());
    }
    return types;
  }

  Extents sizes_in(std::span<const Tensor> operands) const {
    const bool has_sizes = size_count_ > 0 || std::ranges::any_of(types_, &Type::rank);
    Extents sizes(has_sizes ? operands.back().count() : 0);
    for (size_t at = 0; at < sizes.size(); ++at) sizes[at] = operands.back().at(at).to_integer();
    return sizes;
  }

  std::vector<Tensor> split(const Tensor& whole, const Extents& sizes) const {
    const std::vector<Type> types = result_types(shape_of(sizes));
    const Shape offsets = offsets_of(types);
    std::vector<Tensor> results;
    for (const Type& type : types)
      results.push_back(whole.part(offsets[results.size()].offset(), type.dtype, evaluate(type.shape, {})));
    return results;
  }

  Tensor compute(std::span<const Tensor> operands) const {
    const Extents sizes = sizes_in(operands);
    Tensor whole = Tensor::allocate(DType::u8, {offsets_of(result_types(shape_of(sizes))).back().offset()});
    std::fill_n(whole.mutable_data(), whole.bytes(), std::byte{0});
    std::vector<Tensor> results = split(whole, sizes);
    routine_.compute(operands.first(input_count_), std::span(sizes).first(size_count_), results);
    return parts_.empty() ? results[0] : whole;
  }

  NodeId differentiate(Value value, size_t result, Value gradient, size_t position) const {
    const size_t first = parts_.empty() ? 0 : 1;
    if (position < first || position - first >= input_count_) return {};
    Values operands;
    for (size_t at = 0; at < input_count_; ++at) operands.push_back(value.operand(first + at));
    const std::vector<Type> input_types = types_of(operands);
    Shape sizes = value.node().sizes;
    const Values results = parts_.empty() ? Values{value} : take_parts(value.operand(), operands, sizes);
    operands.insert(operands.end(), results.begin(), results.end());
    for (size_t at = 0; at < results.size(); ++at)
      operands.push_back(at == result ? gradient : fill_like(results[at], 0));
    sizes.resize(size_count_);
    return backward_->call(*value.graph, operands, sizes, input_types)[position - first].id;
  }

  Routine routine_;
  size_t input_count_;
  size_t size_count_;
  std::vector<Type> types_;  ///< Of the results. Only their element types and ranks still hold.
  External whole_;
  std::vector<External> parts_;
  std::shared_ptr<const Callee> backward_;
};

}  // namespace

Values call_routine(Graph& graph, Routine routine, const Values& inputs, const Shape& sizes,
                    const std::vector<Type>& types) {
  expect(!types.empty(), "a routine has a result");
  const std::vector<Type> input_types = types_of(inputs);
  const auto is_complex_type = [](const Type& type) { return is_complex(type.dtype); };
  if (std::ranges::any_of(input_types, is_complex_type) || std::ranges::any_of(types, is_complex_type))
    fail("{} can neither take nor give complex numbers; pass their two parts instead", routine.name);
  return std::make_shared<Callee>(std::move(routine), input_types, sizes.size(), types)
      ->call(graph, inputs, sizes, types);
}

}  // namespace tenon
