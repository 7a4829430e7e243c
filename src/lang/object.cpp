#include "lang/object.h"

#include <algorithm>
#include <limits>
#include <numbers>

#include "lang/builtin.h"
#include "lang/limits.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

constexpr size_t kShownItems = 32;
constexpr std::string_view kStorageTypes[] = {"fp8", "int4", "int2", "ternary"};

/// The number as an element of `dtype`, if it is known at compile time.
std::optional<Scalar> to_scalar(const Object& object, DType dtype) {
  if (const bool* truth = object.get<bool>()) return Scalar::of_integer(dtype, *truth ? 1 : 0);
  if (const double* number = object.get<double>()) return Scalar::of(dtype, *number);
  const std::optional<int64_t> integer = object.integer();
  if (!integer) return std::nullopt;
  const Scalar scalar = Scalar::of_integer(dtype, *integer);
  if (is_integer(dtype) && (scalar.to_integer() != *integer || (*integer < 0 && !is_signed(dtype)))) {
    fail("{} does not fit in {}", *integer, name_of(dtype));
  }
  return scalar;
}

/// The items of a list as the rows of a tensor.
Value stack_items(Graph& graph, const std::vector<Object>& items, DType dtype) {
  Tensor numbers = Tensor::allocate(part_type(dtype), {std::ssize(items)});
  size_t known = 0;
  for (; known < items.size(); ++known) {
    const std::optional<Scalar> scalar = to_scalar(items[known], dtype);
    if (!scalar) break;
    numbers.set(known, *scalar);
  }
  if (known == items.size()) return cast(constant(graph, std::move(numbers)), dtype);
  std::vector<Value> rows;
  for (const Object& item : items) {
    rows.push_back(unsqueeze(to_tensor(graph, item, dtype), 0));
    if (rows.back().shape() == rows[0].shape()) continue;
    fail("the items of a tensor need one shape, but {} is not like {}", show(item), show(items[0]));
  }
  return concat(std::move(rows), 0);
}

}  // namespace

const Signature& Callable::signature() const {
  return builtin != nullptr ? builtin->signature : symbol.declaration->signature;
}

List::List(std::vector<Object> items) : items_(std::make_shared<const std::vector<Object>>(std::move(items))) {
  for (const Object& item : *items_) {
    const List* inner = item.get<List>();
    weight_ += 1 + (inner != nullptr ? inner->weight_ : 0);
    if (inner != nullptr) depth_ = std::max(depth_, inner->depth_ + 1);
    if (weight_ > kMaxListItems) fail("a list may hold at most {} items", kMaxListItems);
  }
  if (depth_ > kMaxDepth) fail("this list is nested more than {} deep", kMaxDepth);
}

std::optional<int64_t> Object::integer() const { return is<Size>() ? get<Size>()->constant() : std::nullopt; }

std::optional<double> Object::number() const {
  if (is<double>()) return *get<double>();
  return integer() ? std::optional(static_cast<double>(*integer())) : std::nullopt;
}

std::string show(const Object& object) {
  if (const auto* truth = object.get<bool>()) return *truth ? "true" : "false";
  if (const auto* size = object.get<Size>()) return to_string(*size);
  if (const auto* number = object.get<double>()) {
    const std::string digits = fmt::format("{}", *number);
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  }
  if (const auto* text = object.get<std::string_view>()) return fmt::format("\"{}\"", *text);
  if (const auto* element = object.get<Element>()) return std::string(element->name());
  if (const auto* callable = object.get<Callable>()) return callable->signature().name;
  if (const auto* list = object.get<List>()) {
    if (list->weight() > kShownItems) return fmt::format("[... {} ...]", counted(list->items().size(), "item"));
    return "[" + join(list->items(), ", ", show) + "]";
  }
  return type_name(object);
}

std::string type_name(const Object& object) {
  if (const auto* tensor = object.get<Value>()) return to_string(tensor->type());
  constexpr std::string_view kNames[] = {"unknown",  "none", "bool", "int",   "float",  "str",   "element type",
                                         "function", "list", "bool", "float", "tensor", "slice", "'..'"};
  static_assert(std::size(kNames) == std::variant_size_v<Object::variant>);
  return std::string(kNames[object.index()]);
}

std::string describe(const Object& object) {
  if (object.is<Condition>() || object.is<Real>()) return "a " + type_name(object) + " that only a run knows";
  const std::string value = show(object);
  const std::string type = type_name(object);
  return value == type ? type : "the " + type + " " + value;
}

std::optional<Object> find_builtin_constant(std::string_view name) {
  const std::string folded = fold_name(name);
  if (folded == "true" || folded == "false") return folded == "true";
  if (folded == "none") return None();
  if (folded == "pi") return std::numbers::pi;
  if (folded == "inf") return std::numeric_limits<double>::infinity();
  if (const std::optional<DType> dtype = dtype_named(folded); dtype && !is_small(*dtype)) return Element{*dtype};
  const auto* storage = std::ranges::find(kStorageTypes, folded);
  return storage == std::end(kStorageTypes) ? std::nullopt : std::optional<Object>(Element{DType::f32, *storage});
}

std::vector<std::string_view> builtin_constant_names() {
  std::vector<std::string_view> names = {"true", "false", "none", "pi", "inf"};
  for (auto dtype = DType::boolean; dtype <= DType::complex128;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    names.push_back(name_of(dtype));
  }
  names.insert(names.end(), std::begin(kStorageTypes), std::end(kStorageTypes));
  return names;
}

std::string fold_name(std::string_view name) {
  std::string folded;
  for (const char letter : name) {
    if (letter != '_') folded += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  }
  return folded;
}

std::optional<DType> natural_dtype(const Object& object) {
  if (const auto* tensor = object.get<Value>()) return tensor->dtype();
  if (object.is<bool>() || object.is<Condition>()) return DType::boolean;
  if (object.is<Size>()) return DType::i64;
  if (object.is<double>() || object.is<Real>()) return DType::f32;
  const List* list = object.get<List>();
  if (list == nullptr) return std::nullopt;
  DType widest = list->items().empty() ? DType::f32 : DType::boolean;
  for (const Object& item : list->items()) {
    const std::optional<DType> dtype = natural_dtype(item);
    if (!dtype) return std::nullopt;
    widest = std::max(widest, *dtype);
  }
  return widest;
}

Value to_tensor(Graph& graph, const Object& object, DType dtype) {
  if (const std::optional<Scalar> scalar = to_scalar(object, dtype)) return cast(fill(graph, *scalar), dtype);
  if (const auto* tensor = object.get<Value>()) return cast(*tensor, dtype);
  if (const auto* real = object.get<Real>()) return cast(real->value, dtype);
  if (const auto* size = object.get<Size>()) return cast(size_value(graph, *size), dtype);
  if (const auto* condition = object.get<Condition>()) return cast(size_value(graph, condition->truth), dtype);
  expect(object.is<List>(), "the object can be a tensor");
  return stack_items(graph, object.get<List>()->items(), dtype);
}

}  // namespace tenon::lang
