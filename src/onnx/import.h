// The ONNX front end: a model in, a graph out.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace tenon::onnx {

/// The graph of the model in the file at `path`. Its constants lie in that file and in those of its external data.
/// Throws an `Error` that names the file, and the node where there is one.
Graph import_file(const std::string& path);

/// The graph of a serialised model. Its constants lie in `bytes`, which `owner` keeps alive.
Graph import_bytes(std::string_view bytes, std::shared_ptr<const void> owner);

}  // namespace tenon::onnx
