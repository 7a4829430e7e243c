// Marking new nodes with hints.
#pragma once

#include "ops/value.h"

namespace tenon {

/// Gives the nodes that are added while it lives these hints, at the graph's current place.
class Hinted {
 public:
  Hinted(Graph& graph, Hints hints) : graph_(graph), origin_(graph.current_origin) {
    graph.current_origin = with_hints(origin_, std::move(hints));
  }
  Hinted(const Hinted&) = delete;
  ~Hinted() { graph_.current_origin = origin_; }

 private:
  Graph& graph_;
  Origin origin_;
};

/// `x` as a node of its own, which has the current hints.
inline Value marked(Value x) { return emit({.op = Op::reshape, .type = x.type()}, {x}); }

/// `x`, but a constant to gradients.
inline Value detach(Value x) {
  Hints hints = hints_of(x.graph->current_origin);
  hints.no_grad = true;
  const Hinted hinted(*x.graph, std::move(hints));
  return marked(x);
}

}  // namespace tenon
