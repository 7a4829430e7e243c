// Calls of `extern fn`, which an operator from outside carries out.
#include <algorithm>

#include "lang/expander.h"
#include "ops/custom.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

std::span<const Object> items_of(const Object& object) {
  return object.is<List>() ? std::span(object.get<List>()->items()) : std::span(&object, 1);
}

/// The operator without a domain that has that name, or else the only one that has it; or null.
std::shared_ptr<const CustomOperator> find_supplier(const CustomOperators& operators, const std::string& name) {
  std::shared_ptr<const CustomOperator> found = find_custom(operators, "", name);
  if (found) return found;
  for (const auto& candidate : operators) {
    if (candidate->name != name) continue;
    if (found) fail("the domains '{}' and '{}' both have an operator '{}'", found->domain, candidate->domain, name);
    found = candidate;
  }
  return found;
}

CustomAttribute attribute_of(const std::string& name, const Object& value) {
  using Kind = CustomAttribute::Kind;
  CustomAttribute attribute{.name = name, .is_list = value.is<List>()};
  const std::span<const Object> items = items_of(value);
  if (std::ranges::all_of(items, &Object::is<Size>)) {
    for (const Object& item : items) attribute.integers.push_back(*item.get<Size>());
  } else if (std::ranges::all_of(items, &Object::is<bool>)) {
    attribute.kind = Kind::flag;
    for (const Object& item : items) attribute.integers.emplace_back(*item.get<bool>() ? 1 : 0);
  } else if (std::ranges::all_of(items, [](const Object& item) { return item.number().has_value(); })) {
    attribute.kind = Kind::real;
    for (const Object& item : items) attribute.reals.push_back(item.number().value_or(0));
  } else if (std::ranges::all_of(items, &Object::is<std::string_view>)) {
    attribute.kind = Kind::text;
    for (const Object& item : items) attribute.texts.emplace_back(*item.get<std::string_view>());
  } else {
    fail(
        "the argument '{}' must be a tensor, an int, a constant float, bool or str, or a list of one of those, but is "
        "{}",
        name, describe(value));
  }
  return attribute;
}

/// Throws an `Error` unless the shape rule's types can be the declared ones.
void check_against(const std::string& name, std::span<const Object> declared, const std::vector<OpenType>& types) {
  if (types.size() != declared.size()) {
    fail("{} is declared with {}, but its operator gives {}", name, counted(declared.size(), "result"), types.size());
  }
  for (size_t at = 0; at < types.size(); ++at) {
    const Type& type = declared[at].get<Value>()->type();
    if (type.dtype == types[at].dtype && type.shape.size() == types[at].sizes.size()) continue;
    fail("{} is declared to give {}, but its operator gives {} of rank {}", name, to_string(type),
         name_of(types[at].dtype), types[at].sizes.size());
  }
}

}  // namespace

Object Expander::call_external(const Declaration& function, const Object& declared) {
  const std::string& name = function.name.text;
  std::vector<Value> inputs;
  CustomAttributes attributes;
  for (const Variable& parameter : function.parameters) {
    const Object& value = frame_->locals.at(parameter.name.text);
    const std::span<const Object> items = items_of(value);
    if (!items.empty() && std::ranges::all_of(items, &Object::is<Value>)) {
      for (const Object& item : items) inputs.push_back(*item.get<Value>());
    } else if (!value.is<None>()) {
      attributes.push_back(attribute_of(parameter.name.text, value));
    }
  }
  const std::shared_ptr<const CustomOperator> custom = find_supplier(program_.operators, name);
  if (!custom) {
    builder.withhold(fmt::format("no plugin supplies the extern function '{}'", name));
    return declared;
  }

  const std::span<const Object> stand_ins = items_of(declared);
  const auto is_open = [&](const Size& size) { return std::ranges::count(frame_->open_sizes, size) > 0; };
  std::vector<OpenType> types;
  if (custom->shape_rule) {
    types = ruled_types(builder.graph, *custom, inputs, attributes, stand_ins.size());
    builder.solve_requirements();
    check_against(name, stand_ins, types);
  }
  for (const Object& stand_in : stand_ins.subspan(types.size())) {
    OpenType& type = types.emplace_back(OpenType{stand_in.get<Value>()->dtype()});
    for (const Size& size : stand_in.get<Value>()->shape())
      type.sizes.push_back(is_open(size) ? std::nullopt : std::optional(size));
  }

  std::vector<Object> results;
  for (Value result : apply_custom(builder.graph, custom, inputs, attributes, types)) {
    const Shape& shape = stand_ins[results.size()].get<Value>()->shape();
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (is_open(shape[axis]) || shape[axis] == result.size(axis)) continue;
      result = builder.fit(result, axis, shape[axis],
                           name + " is declared to give a size of {1}, but its operator gives {0}");
    }
    results.emplace_back(result);
  }
  return declared.is<List>() ? List(std::move(results)) : results[0];
}

}  // namespace tenon::lang
