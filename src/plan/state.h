// Where the tensors that last between runs lie, and which steps may write them in place.
#pragma once

#include <map>
#include <string>

#include "plan/schedule.h"

namespace tenon {

/// One block of memory, the same for every plan of a model.
struct StateLayout {
  std::map<std::string, int64_t> offsets;  ///< By the name of the graph's input.
  int64_t bytes = 0;
};

StateLayout state_layout(const Graph& graph);

/// Marks the scatters that lead from a state to its next value as `in_place`, where nothing reads what they overwrite.
/// Any other next value is copied into the state when the run has succeeded.
void write_state_in_place(Schedule& schedule);

}  // namespace tenon
