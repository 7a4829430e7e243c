// Which steps write their result over an operand, element by element.
#pragma once

#include <map>

#include "plan/schedule.h"

namespace tenon {

/// For each such result, the value in whose memory it goes. It is the next value of a state, once the run can no longer
/// fail, or it has the hint. Nothing reads that value afterwards.
std::map<NodeId, NodeId> overwritten_values(const Schedule& schedule);

}  // namespace tenon
