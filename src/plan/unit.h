// A group cut out of its model, so that equal groups give equal kernels.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "plan/fusion.h"

namespace tenon {

/// All that a generator sees. It holds no weight, and no name from the model but in its origins.
struct Unit {
  Generator generator = Generator::loops;
  Graph graph;  ///< Its inputs, then its outputs, are the kernel's buffers. Its symbols are the kernel's parameters.
  NodeId anchor;
  size_t parameter_count = 0;
  std::vector<NodeId> weights;  ///< The inputs that no kernel writes, if they have been marked.
  bool in_place = false;        ///< It is a scatter whose result lies where its data does.
};

/// A unit and how the model calls it.
struct Call {
  Unit unit;
  std::string key;                ///< A hash of the unit's content.
  std::vector<NodeId> arguments;  ///< The model's node for each input of the unit.
  std::vector<NodeId> results;
  std::vector<Size> parameters;  ///< The model's size for each parameter.
};

/// The name of a unit's parameter.
std::string parameter_name(size_t position);
/// The number of threads of a run. A kernel may divide its work by it, but not round by it.
Size thread_count();

/// Cuts `group` out of `graph`. A control has no unit.
Call extract(const Graph& graph, const Group& group);

/// Tells the unit which of its inputs are weights in `graph`, which makes it another kernel.
void mark_weights(const Graph& graph, Call& call);

/// `size`, which is in terms of the unit's parameters, in terms of the model's sizes.
Size in_model_terms(const Call& call, const Size& size);

}  // namespace tenon
