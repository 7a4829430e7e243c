// Nodes whose operator comes from a plugin.
#pragma once

#include "onnx/call.h"
#include "ops/custom.h"

namespace tenon::onnx {

/// The outputs of a node that has `attributes`.
Results apply_custom(const std::shared_ptr<const CustomOperator>& custom, Call& call, const Attributes& attributes);

}  // namespace tenon::onnx
