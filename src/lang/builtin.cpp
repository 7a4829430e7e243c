#include "lang/builtin.h"

#include <algorithm>
#include <unordered_map>

#include "ops/elementwise.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

using Table = std::unordered_map<std::string, Builtin>;

/// Under their folded names. An operator that has no name is there under its symbol in quotes.
const Table& table() {
  static const Table builtins = [] {
    Table all;
    for (const auto part : {operator_builtins, elementwise_builtins, reduction_builtins, shape_builtins,
                            creation_builtins, indexing_builtins, linear_builtins, neural_builtins, storage_builtins}) {
      for (const Builtin& builtin : part()) all.emplace(fold_name(builtin.signature.name), builtin);
    }
    Builtin repeat("repeat", "n f x arguments...", nullptr);
    repeat.signature.forwards = true;
    all.emplace("repeat", repeat);
    return all;
  }();
  return builtins;
}

}  // namespace

const Argument* Call::find(std::string_view slot) const {
  for (const Argument& argument : arguments_) {
    if (signature_.slots[argument.slot].name == slot) return &argument;
  }
  return nullptr;
}

std::vector<Argument> Call::given(std::initializer_list<std::string_view> slots) const {
  std::vector<Argument> found;
  for (const std::string_view slot : slots) {
    const Argument* argument = find(slot);
    if (argument != nullptr && (has(slot) || !signature_.slots[argument->slot].optional)) found.push_back(*argument);
  }
  return found;
}

const Object& Call::operator[](std::string_view slot) const {
  static const Object kAbsent = None();
  const Argument* argument = find(slot);
  return argument != nullptr ? argument->value : kAbsent;
}

Diagnostic Call::mismatch(const Argument& argument, std::string_view wanted) const {
  const bool is_operator = name().starts_with('\'') || name() == "indexing";
  const std::string role = is_operator ? "" : fmt::format(" for '{}'", signature_.slots[argument.slot].name);
  return error_at(argument.label.span, "{} needs {}{}, but got {}", name(), wanted, role, describe(argument.value));
}

Diagnostic Call::mismatch(std::string_view slot, std::string_view wanted) const {
  if (const Argument* argument = find(slot)) return mismatch(*argument, wanted);
  return error_at(builder.place(), "{} needs the argument '{}'", name(), slot);
}

Value Call::tensor(const Argument& argument) const {
  const std::optional<DType> dtype = natural_dtype(argument.value);
  if (!dtype) throw mismatch(argument, "a tensor");
  return to_tensor(graph(), argument.value, *dtype);
}

Size Call::size(const Argument& argument) const {
  if (!argument.value.is<Size>()) {
    throw mismatch(argument, "an int").detail(argument.value.is<double>() ? "'//' divides ints to an int" : "");
  }
  return *argument.value.get<Size>();
}

int64_t Call::integer(const Argument& argument) const {
  if (!size(argument).constant()) throw mismatch(argument, "an int that is known at compile time");
  return *argument.value.integer();
}

Value Call::tensor(std::string_view slot) const {
  if (!has(slot)) throw mismatch(slot, "a tensor");
  return tensor(*find(slot));
}

Value Call::floats(std::string_view slot) const {
  const Value x = tensor(slot);
  return is_float(part_type(x.dtype())) ? x : cast(x, DType::f32);
}

Size Call::size(std::string_view slot) const {
  if (!has(slot)) throw mismatch(slot, "an int");
  return size(*find(slot));
}

int64_t Call::integer(std::string_view slot, std::optional<int64_t> fallback) const {
  if (has(slot)) return integer(*find(slot));
  if (!fallback) throw mismatch(slot, "an int");
  return *fallback;
}

double Call::number(std::string_view slot, std::optional<double> fallback) const {
  const std::optional<double> value = has(slot) ? (*this)[slot].number() : fallback;
  if (!value) throw mismatch(slot, "a number that is known at compile time");
  return *value;
}

bool Call::flag(std::string_view slot, bool fallback) const {
  if (!has(slot)) return fallback;
  if (!(*this)[slot].is<bool>()) throw mismatch(slot, "true or false");
  return *(*this)[slot].get<bool>();
}

std::string_view Call::text(std::string_view slot) const {
  if (!(*this)[slot].is<std::string_view>()) throw mismatch(slot, "a string");
  return *(*this)[slot].get<std::string_view>();
}

std::string_view Call::choice(std::string_view slot, const std::vector<std::string_view>& choices) const {
  if (!has(slot)) return choices[0];
  const auto* given = (*this)[slot].get<std::string_view>();
  if (given != nullptr && std::ranges::count(choices, *given) > 0) return *given;
  std::vector<std::string> quoted;
  for (const std::string_view choice : choices) quoted.push_back(show(choice));
  throw mismatch(slot, enumerate(quoted, "or"));
}

DType Call::dtype(std::string_view slot, DType fallback) const {
  if (!has(slot)) return fallback;
  const Element* element = (*this)[slot].get<Element>();
  if (element == nullptr) throw mismatch(slot, "an element type");

  return element->dtype;
}

std::vector<Argument> Call::items(std::string_view slot) const {
  std::vector<Argument> found;
  for (const Argument& argument : arguments_) {
    if (signature_.slots[argument.slot].name != slot) continue;
    const List* list = argument.value.get<List>();
    for (const Object& item : list != nullptr ? std::span(list->items()) : std::span(&argument.value, 1)) {
      found.push_back({item, argument.label, argument.slot});
    }
  }
  return found;
}

std::vector<Value> Call::tensors(std::string_view slot) const {
  std::vector<Value> values;
  for (const Argument& item : items(slot)) values.push_back(tensor(item));
  return values;
}

Shape Call::sizes(std::string_view slot) const {
  Shape values;
  for (const Argument& item : items(slot)) values.push_back(size(item));
  return values;
}

std::vector<int64_t> Call::integers(std::string_view slot) const {
  std::vector<int64_t> values;
  for (const Argument& item : items(slot)) values.push_back(integer(item));
  return values;
}

const Builtin* find_builtin(std::string_view name) {
  const auto found = table().find(fold_name(name));
  return found == table().end() || found->first == "indexing" ? nullptr : &found->second;
}

const Builtin& operator_builtin(std::string_view symbol) {
  constexpr std::pair<std::string_view, const char*> kNamed[] = {
      {"+", "add"},    {"-", "subtract"}, {"*", "multiply"},  {"/", "divide"},
      {"@", "matmul"}, {"^", "pow"},      {"[]", "indexing"}, {"negate", "'-'"}};
  for (const auto& [spelling, name] : kNamed) {
    if (spelling == symbol) return table().at(name);
  }
  return table().at(fmt::format("'{}'", symbol));
}

std::vector<std::string_view> builtin_names() {
  std::vector<std::string_view> names;
  for (const auto& [folded, builtin] : table()) {
    if (!folded.starts_with('\'') && find_builtin(folded) != nullptr) names.emplace_back(builtin.signature.name);
  }
  std::ranges::sort(names);
  return names;
}

const Builtin* find_qualified_builtin(const Module& module, const Expression& member) {
  if (member.kind != Expression::Kind::member) return nullptr;
  const Expression& owner = module.syntax[member.parts[0]];
  if (owner.kind != Expression::Kind::name || owner.text != "builtin" || module.imports.contains(owner.text))
    return nullptr;
  if (const Builtin* builtin = find_builtin(member.text)) return builtin;
  throw error_at(member.focus, "unknown built-in '{}'", member.text).detail(suggestion(member.text, builtin_names()));
}

std::optional<Callable> find_callable(const Module& module, const Expression& callee) {
  if (const Builtin* builtin = find_qualified_builtin(module, callee)) return Callable{.builtin = builtin};
  const bool is_member = callee.kind == Expression::Kind::member;
  const Symbol symbol = is_member ? find_member(module, callee) : Symbol{&module, module.find(callee.text)};
  if (symbol.declaration != nullptr && symbol.declaration->is_callable()) {
    return symbol.declaration->broken ? std::nullopt : std::optional(Callable{symbol});
  }
  const Builtin* builtin = is_member ? nullptr : find_builtin(callee.text);
  return builtin != nullptr ? std::optional(Callable{.builtin = builtin}) : std::nullopt;
}

}  // namespace tenon::lang
