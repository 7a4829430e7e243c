// The last step for a graph with states, which keeps some of them in fewer bits.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ops/value.h"

namespace tenon::lang {

/// How states of f32 are stored.
struct StateTypes {
  /// Of each that starts as zeros, and in which only `update` writes, at a tensor's position along another axis than
  /// the last.
  std::string_view cache;
  std::map<std::string, std::string_view> declared;  ///< Of those that have a storage type, by name. It wins.
};

/// What a state of the storage `type`, which holds `now`, holds once `next` is written to it.
Value as_kept(Value next, Value now, std::string_view type);

/// The graph with its states after its other inputs, its assertions before its writes where they can be, and with the
/// states that `types` choose packed, and unpacked wherever they are read.
Graph settle_states(Graph graph, const StateTypes& types);

}  // namespace tenon::lang
