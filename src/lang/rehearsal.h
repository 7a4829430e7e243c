// What an expansion for training is given and finds out, beyond one for a run.
#pragma once

#include <map>
#include <set>

#include "lang/builder.h"
#include "ops/dropout.h"

namespace tenon::lang {

/// Integers that each choose one of some classes.
struct ClassUse {
  Value ids;
  Size classes;
  std::optional<int64_t> ignored;  ///< A value that is allowed too, and chooses none.
  std::optional<Value> scores;     ///< What a loss holds against them.
  int axis = 0;                    ///< That of the classes in `scores`.
};

/// A name in the loss that is an array of the data.
struct DataName {
  std::string_view name;
  std::optional<Type> type;  ///< If a use has told it.
};

/// A graph is first expanded with its parameters' first values, which are noted here, and then with others in their
/// place.
struct Rehearsal {
  std::map<std::string, Graph> starts;      ///< Each parameter's first value, as `fixed_subgraph` gives it.
  std::map<std::string, Value> parameters;  ///< What stands for each, after the first expansion.
  std::optional<DropoutKey> key;            ///< Only while learning, when dropout and batch norm change.
  /// The parameters in which a batch norm keeps its statistics, and what they become after this batch.
  std::map<NodeId, Value> statistics;
  std::set<NodeId> parameter_nodes;
  std::vector<ClassUse> class_uses;
};

/// Keeps `use` if the expansion is for training and every run gets here.
inline void note_classes(Builder& builder, ClassUse use) {
  if (builder.rehearsal != nullptr && !builder.is_conditional())
    builder.rehearsal->class_uses.push_back(std::move(use));
}

}  // namespace tenon::lang
