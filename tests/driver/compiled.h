// Compiles graphs with every check on, and runs them.
#pragma once

#include <string>
#include <vector>

#include "backend/cpu/targets.h"
#include "driver/model.h"

namespace tenon::test {

/// Options that verify each pass and guard each buffer.
inline CompileOptions checked_options(std::string target = "native", int threads = 2) {
  return {.threads = threads, .target = std::move(target), .verify_passes = true, .guard_buffers = true};
}

/// The targets whose code this machine can run.
inline std::vector<std::string> runnable_targets() {
  std::vector<std::string> targets = {"x86-64-v3", "x86-64-v4-split", "x86-64-v4", "aarch64", "riscv64"};
  std::erase_if(targets, [](const std::string& name) { return !cpu::runs_here(cpu::find_target(name)); });
  return targets;
}

/// The model's outputs for inputs in its own order.
inline std::vector<Tensor> run_in_order(const Model& model, const std::vector<Tensor>& inputs) {
  std::vector<NamedTensor> feeds;
  for (const Tensor& input : inputs) feeds.push_back({model.inputs().at(feeds.size()).name, input});
  return model.run(feeds);
}

}  // namespace tenon::test
