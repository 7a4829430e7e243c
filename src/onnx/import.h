// The ONNX front end: a model in, a blueprint out.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/blueprint.h"

namespace tenon::onnx {

/// The model in the file at `path`. Its constants lie in that file and in those of its external data.
/// Throws an `Error` that names the file, and the node where there is one.
Blueprint import_file(const std::string& path);

/// A serialised model. Its constants lie in `bytes`, which `owner` keeps alive.
Blueprint import_bytes(std::string_view bytes, std::shared_ptr<const void> owner);

}  // namespace tenon::onnx
