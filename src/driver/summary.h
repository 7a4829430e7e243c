// A plan as plain data, for showing to people and tools.
#pragma once

#include <string>
#include <vector>

#include "ir/type.h"

namespace tenon {

/// One launch of a kernel.
struct StepSummary {
  int kernel = 0;                       ///< Steps that run the same code have the same number.
  std::string generator;                ///< "loops", "contraction", "attention" or "interpreter".
  std::vector<std::string> operations;  ///< What was fused into it, in order, leaving out views.
  std::vector<std::string> sources;     ///< The labels of the model's nodes that it computes; the main one is first.
  std::vector<std::string> notes;       ///< What the hints on those nodes say.
  std::vector<Type> results;
  std::string placement;       ///< Where its result lies: "output N", "arena slot N" or "cell N".
  std::string layout;          ///< The order of the first result's axes in memory, such as "NHWC".
  Size flops;                  ///< Floating-point operations in its matrix products.
  Size bytes;                  ///< Bytes that it reads and writes.
  DType factors = DType::f32;  ///< What its products multiply: f32, bf16, or u8 for bytes of either sign.
  // What is copied before and after a step that a GPU leaves to the CPU.
  Size bytes_to_host;
  Size bytes_to_device;
};

/// Consecutive steps that are executed in one way.
struct RegionSummary {
  std::string strategy;  ///< "aot", "jit" or "fallback". A jit region has no steps until a run compiles it.
  std::string reason;
  std::vector<StepSummary> steps;
};

/// How long one pass or stage of compilation took.
struct Timing {
  std::string name;
  double seconds = 0;
};

/// What a model was compiled into.
struct PlanSummary {
  std::string backend;
  std::string target;
  std::vector<RegionSummary> regions;
  int kernels = 0;  ///< Distinct generated kernels.
  int fallback_nodes = 0;
  int64_t weight_bytes = 0;
  int64_t packed_bytes = 0;  ///< The part of the weights that is laid out in panels.
  Size arena_bytes;
  std::vector<Timing> timings;
};

}  // namespace tenon
