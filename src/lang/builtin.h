// The built-in functions and operators, and the view that one has of a call to it.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lang/builder.h"
#include "lang/object.h"

namespace tenon::lang {

struct Argument {
  Object value;
  Label label;
  int slot = -1;
};

/// A call whose arguments fit the signature. Each getter throws a `Diagnostic` if its argument is of another kind, and
/// gives `fallback` if the argument is absent or `none`.
class Call {
 public:
  Call(Builder& builder, const Signature& signature, std::span<const Argument> arguments)
      : builder(builder), signature_(signature), arguments_(arguments) {}

  const std::string& name() const { return signature_.name; }
  Graph& graph() const { return builder.graph; }
  /// In the order in which they are written.
  std::span<const Argument> arguments() const { return arguments_; }

  /// The arguments in those of `slots` that have one, in that order. A `none` counts only where one is needed.
  std::vector<Argument> given(std::initializer_list<std::string_view> slots) const;

  bool has(std::string_view slot) const { return !(*this)[slot].is<None>(); }
  const Object& operator[](std::string_view slot) const;
  /// A tensor, or a number or a list of numbers made into one.
  Value tensor(std::string_view slot) const;
  /// The same, with integers and bools converted to f32.
  Value floats(std::string_view slot) const;
  Size size(std::string_view slot) const;
  int64_t integer(std::string_view slot, std::optional<int64_t> fallback = std::nullopt) const;
  double number(std::string_view slot, std::optional<double> fallback = std::nullopt) const;
  bool flag(std::string_view slot, bool fallback = false) const;
  std::string_view text(std::string_view slot) const;
  /// One of `choices`, of which the first is the fallback.
  std::string_view choice(std::string_view slot, const std::vector<std::string_view>& choices) const;
  DType dtype(std::string_view slot, DType fallback) const;

  /// The arguments in a variadic slot or the one in another, where a list stands for its items.
  std::vector<Argument> items(std::string_view slot) const;
  std::vector<Value> tensors(std::string_view slot) const;
  Shape sizes(std::string_view slot) const;
  std::vector<int64_t> integers(std::string_view slot) const;

  /// The error that the argument in `slot`, or `argument`, is not `wanted`.
  Diagnostic mismatch(std::string_view slot, std::string_view wanted) const;
  Diagnostic mismatch(const Argument& argument, std::string_view wanted) const;

  Builder& builder;

 private:
  const Argument* find(std::string_view slot) const;
  Value tensor(const Argument& argument) const;
  Size size(const Argument& argument) const;
  int64_t integer(const Argument& argument) const;

  const Signature& signature_;
  std::span<const Argument> arguments_;
};

struct Builtin {
  /// Throws an `Error` or a `Diagnostic` if the arguments are wrong.
  using Definition = Object (*)(const Call&);
  /// The type that an array of the training data must have, as the second argument, where the first is a tensor.
  using DataType = Type (*)(const Call&);

  /// `slots` is as in `Signature::parse`.
  Builtin(std::string_view name, std::string_view slots, Definition define, Effects effects = 0,
          DataType data_type = nullptr)
      : signature(Signature::parse(name, slots, effects)), define(define), data_type(data_type) {}

  Signature signature;
  Definition define;  ///< Null for `repeat`, which the expander defines.
  DataType data_type;
};

/// The built-in function with that name, whatever its case and underscores, or null.
const Builtin* find_builtin(std::string_view name);
/// The built-in for an operator, as the syntax tree spells it, or for "[]".
const Builtin& operator_builtin(std::string_view symbol);
/// The names of the built-in functions.
std::vector<std::string_view> builtin_names();

/// The built-in that an expression of the form `builtin.name` means, or null for any other expression.
/// Throws a `Diagnostic` if there is none of that name.
const Builtin* find_qualified_builtin(const Module& module, const Expression& member);

/// The function that `callee`, a name or a member, means in `module` when no local name hides it. A broken declaration
/// counts as none. Throws a `Diagnostic` as `find_member` does.
std::optional<Callable> find_callable(const Module& module, const Expression& callee);

// The parts of the table, each in its file in builtins/.
std::vector<Builtin> operator_builtins();
std::vector<Builtin> elementwise_builtins();
std::vector<Builtin> reduction_builtins();
std::vector<Builtin> shape_builtins();
std::vector<Builtin> creation_builtins();
std::vector<Builtin> indexing_builtins();
std::vector<Builtin> linear_builtins();
std::vector<Builtin> neural_builtins();
std::vector<Builtin> storage_builtins();

}  // namespace tenon::lang
