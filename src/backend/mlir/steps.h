// The steps of a plan as calls, branches and loops on tensors.
#pragma once

#include "backend/mlir/definitions.h"
#include "backend/mlir/module.h"
#include "backend/mlir/writer.h"

namespace tenon::mlir {

/// Adds the schedule's checks and steps for `inputs`, whose symbols are defined, and gives its outputs.
Ssas write_steps(Writer& writer, Definitions& definitions, const Constants& constants, const Schedule& schedule,
                 const Ssas& inputs);

}  // namespace tenon::mlir
