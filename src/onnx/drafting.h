// The drafts of a model. Each is an import from the start, which goes as far as the answers so far allow.
#pragma once

#include <memory>
#include <string>

#include "ir/blueprint.h"
#include "onnx/proto.h"
#include "onnx/tensors.h"
#include "ops/custom.h"

namespace tenon::onnx {

/// A parsed model, which its blueprint keeps for as long as it may be imported again.
struct ModelFile {
  std::string name;  ///< For messages.
  ModelProto proto;
  Storage storage;
  CustomOperators custom;
};

/// Throws an `Error` that names the file, and the node where there is one.
Blueprint blueprint_of(const std::shared_ptr<ModelFile>& file);

}  // namespace tenon::onnx
