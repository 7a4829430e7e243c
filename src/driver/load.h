// Opening a model of any kind as a graph.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace tenon {

/// The graph of the model in the file at `path`. Its constants may lie in the mapped file.
Graph load_graph(const std::string& path);

/// The graph of a serialised ONNX model. Its constants may lie in `bytes`, which `owner` keeps alive.
Graph load_graph(std::string_view bytes, std::shared_ptr<const void> owner);

}  // namespace tenon
