// The function that runs a schedule: its checks on sizes, its branches and loops, and a call for each region.
#pragma once

#include <optional>
#include <string>

#include "backend/torch/body.h"
#include "plan/schedule.h"

namespace tenon::torch {

/// Gives a writer of the expression that launches a kernel for a call's first result, or nothing to leave it to
/// PyTorch.
using KernelWriter = std::optional<Body::Writer> (*)(Module& module, const Call& call);

struct Forward {
  std::string definition;
  Texts regions;  ///< A line about each.
};

/// Writes `forward(w, device, run, inputs..., states...)`, which gives the outputs and then every state. The regions'
/// functions go to the module. `wanted` opens the message for each input, but the states, if its shape is wrong.
Forward write_forward(Module& module, const Schedule& schedule, const Texts& wanted, KernelWriter kernels);

}  // namespace tenon::torch
