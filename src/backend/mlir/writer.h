// Writing the operations of one function as text: names, regions, constants and sizes.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace tenon::mlir {

/// A value in MLIR.
struct Ssa {
  std::string name;
  std::string type;
};
using Ssas = std::vector<Ssa>;

/// "%1, %2", "f32, index" and "%1: f32, %2: index".
std::string names_of(std::span<const Ssa> values);
std::string types_of(std::span<const Ssa> values);
std::string declarations_of(std::span<const Ssa> values);

class Writer {
 public:
  enum class Locations : uint8_t { omitted, written };

  explicit Writer(Locations locations) : locations_(locations) {}

  /// A name that nothing defines yet.
  Ssa fresh(std::string type) { return {"%" + std::to_string(names_++), std::move(type)}; }
  /// Adds an operation without results, with one, or with one of each of `types`.
  void add(const std::string& operation);
  Ssa add(std::string type, const std::string& operation);
  Ssas add_several(std::span<const Ssa> types, const std::string& operation);
  /// Adds an operation without effects, unless an equal one is in scope.
  Ssa pure(std::string type, const std::string& operation);
  /// The same for one such as `arith.addi`, whose operands have the type of its result.
  Ssa apply(std::string_view name, const Ssas& operands);
  /// The same for `arith.cmpi` or `arith.cmpf`, for `arith.select`, and for a conversion such as `arith.extf`.
  Ssa compare(std::string_view predicate, const Ssa& left, const Ssa& right);
  Ssa select(const Ssa& condition, const Ssa& then, const Ssa& otherwise);
  Ssa convert(std::string_view name, const Ssa& x, const std::string& type);

  /// The region, in braces, of what `write` adds in a scope of its own. `header` then gives the label of its block.
  std::string region(const std::function<void()>& write, const std::function<std::string()>& header = nullptr);
  /// Ends a region with a terminator such as `scf.yield`.
  void finish(std::string_view terminator, const Ssas& values);
  /// What one function gives if the condition holds, else what the other does.
  Ssas choose(const Ssa& condition, const std::function<Ssas()>& then, const std::function<Ssas()>& otherwise);
  /// The carried values after `count` turns of `body`.
  Ssas repeat(const Ssa& count, const Ssas& carried, const std::function<Ssas(const Ssa& turn, const Ssas&)>& body);

  Ssa constant(Scalar value);
  /// The size as an `index`.
  Ssa size(const Size& size);
  /// Whether each of its symbols has a value in the scope at hand.
  bool can_compute(const Size& size) const;
  /// Those sizes of `shape` that a type shows as "?".
  Ssas dynamic_sizes(const Shape& shape);
  /// Makes `value` stand for a symbol or an index in the scope at hand.
  void define(const Size& variable, const Ssa& value);
  /// The same for the `index` that an operation gives, which is added to the region at hand only if it is needed.
  void define_lazily(const Size& variable, std::string operation);
  /// A new index below `extent`, for which `value` stands if there is one.
  Size index(const Size& extent, const std::optional<Ssa>& value = std::nullopt);

  /// What has been kept under `key` in a scope that is still open, or else what `make` gives, which is then kept.
  Ssa kept(const std::string& key, const std::function<Ssa()>& make);

  /// Gives the operations that follow their location.
  Origin origin;

 private:
  Ssa atom_value(const Atom& atom);
  Ssa add_lazy(const Atom& atom);
  std::string indent() const;

  Locations locations_;
  std::vector<std::string> texts_{1};  ///< Of each open region.
  std::vector<std::unordered_map<std::string, Ssa>> scopes_{1};
  std::unordered_map<uint64_t, std::pair<size_t, std::string>> lazy_;  ///< With the depth of the region.
  int64_t names_ = 0;
  int64_t indices_ = 0;
};

}  // namespace tenon::mlir
