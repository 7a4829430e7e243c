// A planned model as one file of Python, and its weights.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/torch/forward.h"
#include "ir/blueprint.h"

namespace tenon::torch {

/// What a back end that writes such files adds to them.
struct Dialect {
  std::string_view name = "torch";
  std::string_view imports;                       ///< Lines beside those for PyTorch.
  std::string_view source;                        ///< One more file of supporting functions, if any.
  std::string_view choose_device = "any_device";  ///< The function that checks the user's device.
  KernelWriter kernels = nullptr;
};

/// What users see of a model, which its schedule has lost.
struct Interface {
  std::vector<Port> inputs;  ///< They may include some that the schedule has made constants.
  std::vector<Port> outputs;
  std::map<std::string, Tensor> starts;  ///< The first values of states, by the names of their inputs.
};

class Script {
 public:
  /// Throws an `Error` for a node that PyTorch cannot run.
  Script(const Schedule& schedule, const Interface& interface, const Dialect& dialect);

  /// The length of the file of weights.
  int64_t weights_bytes() const { return weights_bytes_; }
  /// Writes that file: a header of 64 bytes with a version and a hash of the rest, then each tensor, aligned to 64.
  void write_weights(const std::function<void(std::string_view)>& write) const;
  /// The Python, which reads the weights from the file of that name beside it, or holds them if the name is empty.
  std::string text(const std::string& weights_file) const;

 private:
  std::string code_;
  std::string fields_;  ///< Of the `Program`, but for where the weights are.
  std::vector<Tensor> weights_;
  std::string header_;
  int64_t weights_bytes_ = 0;
};

}  // namespace tenon::torch
