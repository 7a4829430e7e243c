// Symbolic sizes as a program that the runtime evaluates.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "runtime/plan_format.h"

namespace tenon {

/// Builds the program, computing each distinct size once.
class SizeProgram {
 public:
  /// Takes each symbol from the first size of an input of `graph` that is just that symbol.
  explicit SizeProgram(const Graph& graph);

  /// The slot that will hold `size`.
  runtime::Slot slot(const Size& size);
  /// The slot of one step of the program.
  runtime::Slot step(runtime::SizeKind kind, int64_t left, int64_t right = 0);
  /// The slot of the size in `slot` rounded up to a multiple of `alignment`.
  runtime::Slot aligned(runtime::Slot slot, int64_t alignment);

  /// A new slot for a symbol that instructions set.
  runtime::Slot declare(const Size& symbol);
  /// Whether every symbol that a node binds in `size` has been declared.
  bool can_compute(const Size& size) const;
  /// Says that the steps from `first` on may not have run, so that later ones do not rest on them.
  void forget(runtime::Slot first);

  const std::vector<runtime::SizeStep>& steps() const { return steps_; }
  /// The slot that the next step will have.
  runtime::Slot end() const { return static_cast<runtime::Slot>(steps_.size()); }

 private:
  runtime::Slot slot(const Atom& atom);

  std::vector<runtime::SizeStep> steps_;
  std::map<std::tuple<int64_t, int64_t, int64_t>, runtime::Slot> known_steps_;
  std::unordered_map<uint64_t, runtime::Slot> known_atoms_;
};

}  // namespace tenon
