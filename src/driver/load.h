// Opening a model of any kind as a graph.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.h"
#include "lang/language.h"

namespace tenon {

/// The graph of the model in the file at `path`. Its constants may lie in the mapped file.
/// `program` applies to a source file; an ONNX file ignores its seed and refuses the rest.
Graph load_graph(const std::string& path, const lang::Options& program = {});

/// The graph of a serialised ONNX model. Its constants may lie in `bytes`, which `owner` keeps alive.
Graph load_graph(std::string_view bytes, std::shared_ptr<const void> owner, const lang::Options& program = {});

}  // namespace tenon
