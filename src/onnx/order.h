// Sorting a graph's nodes, which a file may list in any order.
#pragma once

#include "onnx/proto.h"

namespace tenon::onnx {

/// Moves each node after those that it or its subgraphs read, and lists the graph's captures. Nodes that are in order
/// stay so. Throws an `Error` that names the node for a cycle or a value that is defined twice.
void put_in_order(GraphProto& graph);

}  // namespace tenon::onnx
