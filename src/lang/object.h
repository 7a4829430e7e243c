// What an expression stands for while a program is expanded: a tensor of the graph, or a compile-time value.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lang/program.h"
#include "ops/value.h"

namespace tenon::lang {

struct Builtin;
struct Object;

/// What is unknown. Whatever uses it is unknown too, without a further error.
struct Poison {
  std::string_view
      data;  ///< Unless empty, it is no error's result but this array of the data, whose type a use may tell.
};

/// `none`, and what a block without a value gives.
struct None {};

/// A bool that rests on sizes which only a run knows.
struct Condition {
  Size truth;                      ///< 1 or 0.
  std::vector<Requirement> parts;  ///< If there are any, the condition is that all of them hold.
};

/// A float that rests on sizes which only a run knows. Like a number, it takes the element type of the tensor beside
/// it.
struct Real {
  Value value;  ///< An f64 scalar.
};

/// An element type.
struct Element {
  DType dtype = DType::f32;  ///< What is computed with.
  std::string_view storage;  ///< The name of a type that is only for storage, if it is one.

  std::string_view name() const { return storage.empty() ? name_of(dtype) : storage; }
};

/// A function or a graph of the program, or else a built-in.
struct Callable {
  Symbol symbol;
  const Builtin* builtin = nullptr;

  const Signature& signature() const;
};

/// An immutable list, whose copies share the items.
class List {
 public:
  /// Throws an `Error` if the list is too deep or too long.
  explicit List(std::vector<Object> items);
  const std::vector<Object>& items() const { return *items_; }
  /// The number of items, with those of the lists within.
  int32_t weight() const { return weight_; }

 private:
  std::shared_ptr<const std::vector<Object>> items_;
  int32_t depth_ = 1;
  int32_t weight_ = 0;
};

/// `start:stop:step` in a subscript, with `None` for what is left out.
struct Slice {
  List bounds;
};

/// `..` in a subscript.
struct Ellipsis {};

/// An int is a `Size`, so it may be a formula of the sizes of inputs. A string lies in the program's syntax tree.
struct Object : std::variant<Poison, None, bool, Size, double, std::string_view, Element, Callable, List, Condition,
                             Real, Value, Slice, Ellipsis> {
  using variant::variant;

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(*this);
  }
  /// The content if it is a `T`, else null.
  template <typename T>
  const T* get() const {
    return std::get_if<T>(this);
  }
  /// The value of an int that is known at compile time.
  std::optional<int64_t> integer() const;
  /// The value of an int or a float that is known at compile time.
  std::optional<double> number() const;
};

/// The value as a program would write it, or a tensor's type.
std::string show(const Object& object);
/// The object's type as a program would write it.
std::string type_name(const Object& object);
/// The object for a message: "f32[2, 3]", "the int 3", "the function relu".
std::string describe(const Object& object);

/// The value of the built-in constant or element type with that name.
std::optional<Object> find_builtin_constant(std::string_view name);
/// The names of the built-in constants and element types.
std::vector<std::string_view> builtin_constant_names();

/// `name` in lower case and without underscores, as built-in names are compared.
std::string fold_name(std::string_view name);

/// The element type that `object` has by itself as a tensor, if it can be one: bool, i64 or f32 for a number.
std::optional<DType> natural_dtype(const Object& object);
/// `object`, which has a `natural_dtype`, as a tensor of `dtype`. Throws an `Error` if a number does not fit.
Value to_tensor(Graph& graph, const Object& object, DType dtype);

}  // namespace tenon::lang
