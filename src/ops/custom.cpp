#include "ops/custom.h"

#include <algorithm>
#include <utility>

#include "ops/control.h"
#include "ops/routine.h"
#include "support/error.h"

namespace tenon {
namespace {

using Custom = std::shared_ptr<const CustomOperator>;

/// The integers of all the attributes, in order.
Shape integers_of(const CustomAttributes& attributes) {
  Shape integers;
  for (const CustomAttribute& attribute : attributes)
    integers.insert(integers.end(), attribute.integers.begin(), attribute.integers.end());
  return integers;
}

/// `work`, with the values that a run has for the attributes' integers, and with `subject` in its errors.
Routine::Work as_routine(std::string subject, CustomAttributes attributes, CustomOperator::Work work) {
  if (!work) return nullptr;
  return [subject = std::move(subject), attributes = std::move(attributes), work = std::move(work)](
             std::span<const Tensor> inputs, std::span<const int64_t> sizes, std::span<Tensor> results) {
    CustomAttributes known = attributes;
    auto next = sizes.begin();
    for (CustomAttribute& attribute : known) {
      for (Size& integer : attribute.integers) integer = *next++;
    }
    try {
      work(inputs, known, results);
    } catch (const Error& error) {
      fail("{} failed: {}", subject, error.what());
    }
  };
}

/// A new symbol for each size that `types` leave open, which the operator measures in a run.
Shape measure(Graph& graph, const Custom& custom, const Values& inputs, const CustomAttributes& attributes,
              const std::vector<OpenType>& types) {
  std::vector<CustomOperator::Axis> open;
  for (size_t result = 0; result < types.size(); ++result) {
    for (size_t axis = 0; axis < types[result].sizes.size(); ++axis) {
      if (!types[result].sizes[axis]) open.push_back({result, axis});
    }
  }
  if (open.empty()) return {};
  if (!custom->measure) fail("the operator '{}' leaves a size open, but has no function to measure it", custom->name);
  const auto work = [custom, open](std::span<const Tensor> given, const CustomAttributes& known, std::span<Tensor> to) {
    const Extents sizes = custom->measure(given, known, open);
    for (size_t at = 0; at < open.size(); ++at) to[0].set(at, Scalar::of_integer(DType::i64, sizes.at(at)));
  };
  const Routine routine{.name = custom->name,
                        .compute = as_routine(fmt::format("the operator '{}'", custom->name), attributes, work),
                        .operations = {"the sizes of " + custom->name}};
  const Value sizes =
      call_routine(graph, routine, inputs, integers_of(attributes), {{DType::i64, {std::ssize(open)}}})[0];
  return bind_sizes(sizes, fmt::format("the operator '{}' measured a size of {{0}}", custom->name));
}

}  // namespace

void add_operator(CustomOperators& operators, Custom added) {
  if (find_custom(operators, added->domain, added->name) != nullptr)
    fail("the operator '{}{}{}' is supplied twice", added->domain, added->domain.empty() ? "" : ".", added->name);
  operators.push_back(std::move(added));
}

Custom find_custom(const CustomOperators& operators, std::string_view domain, std::string_view name) {
  const auto found =
      std::ranges::find_if(operators, [&](const Custom& one) { return one->domain == domain && one->name == name; });
  return found == operators.end() ? nullptr : *found;
}

std::vector<OpenType> ruled_types(Graph& graph, const CustomOperator& custom, const Values& inputs,
                                  const CustomAttributes& attributes, size_t wanted) {
  if (!custom.shape_rule) fail("the operator '{}' needs a shape rule", custom.name);
  std::vector<Type> given;
  for (const Value& input : inputs) given.push_back(input.type());
  try {
    std::vector<OpenType> types = custom.shape_rule(graph, given, attributes, wanted);
    if (types.empty()) fail("it gave no result");
    for (const OpenType& type : types) {
      if (type.sizes.size() > kMaxRank) fail("it gave a result of more than {} axes", kMaxRank);
      for (const std::optional<Size>& size : type.sizes) {
        if (size) graph.require({0, Relation::at_most, *size, "a result's size cannot be {1}"});
      }
    }
    return types;
  } catch (const Error& error) {
    fail("the shape rule of '{}' failed: {}", custom.name, error.what());
  }
}

Values apply_custom(Graph& graph, const Custom& custom, const Values& inputs, const CustomAttributes& attributes,
                    const std::vector<OpenType>& types) {
  const Shape measured = measure(graph, custom, inputs, attributes, types);
  auto next = measured.begin();
  std::vector<Type> closed;
  for (const OpenType& type : types) {
    closed.push_back({type.dtype});
    for (const std::optional<Size>& size : type.sizes) closed.back().shape.push_back(size ? *size : *next++);
  }
  const std::string subject = fmt::format("the operator '{}'", custom->name);
  Routine routine{custom->name, as_routine(subject, attributes, custom->compute),
                  as_routine("the gradient of " + subject, attributes, custom->gradient)};
  return call_routine(graph, std::move(routine), inputs, integers_of(attributes), closed);
}

}  // namespace tenon
