// The check of one graph with its gradients: compiled code against the interpreter, and slopes against differences.
#pragma once

#include <string>

#include "common/random_graph.h"

namespace tenon::test {

struct Verdict {
  std::string fault;      ///< Empty if there is none. The words before its first colon tell its kind.
  int64_t gradients = 0;  ///< How many were compiled.
  int64_t slopes = 0;     ///< How many of those a difference quotient could confirm.
};

/// Checks in a process of its own, so that a crash or a hang is a fault like any other.
Verdict judge(const RandomGraph& made);

}  // namespace tenon::test
