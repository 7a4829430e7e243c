// The ONNX front end: a model in, a blueprint out.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <map>
#include "ir/blueprint.h"
#include "ops/custom.h"

namespace tenon::onnx {

/// The model in the file at `path`. Its constants lie in that file and in those of its external data.
/// Throws an `Error` that names the file, and the node where there is one. `custom` has operators that come before
/// Tenon's own.
Blueprint import_file(const std::string& path, const CustomOperators& custom = {});

/// A serialised model. Its constants lie in `bytes`, which `owner` keeps alive.
Blueprint import_bytes(std::string_view bytes, std::shared_ptr<const void> owner, const CustomOperators& custom = {});

/// The bytes of files, by their normal paths from a model's folder.
using Files = std::map<std::string, Tensor>;

/// The files of external data that the model at `path` refers to, in any of its graphs and functions.
Files external_files(const std::string& path);

/// The model whose bytes are `model`, with its external data in `files`. Messages call it `name`.
Blueprint import_bundle(const std::string& name, const Tensor& model, Files files, const CustomOperators& custom = {});

}  // namespace tenon::onnx
