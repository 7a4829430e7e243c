// Between the C interface's tensors and ports, and Tenon's own.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "capi/tenon.h"
#include "driver/model.h"
#include "plugin/c_values.h"

namespace tenon::capi {

/// A model's ports as C sees them, with the memory that they point into.
class Signature {
 public:
  /// `model` outlives it. A port that C cannot give or take is an `Error`.
  Signature(std::string name, const Model& model);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

  const tenon_signature& get() const { return signature_; }

 private:
  struct Sizes {
    Extents numbers;
    std::vector<std::string> texts;
    std::vector<const char*> pointers;
  };

  std::vector<tenon_port> convert(std::span<const Port> ports, const char* role);

  std::string name_;
  std::deque<Sizes> sizes_;
  std::vector<tenon_port> inputs_;
  std::vector<tenon_port> outputs_;
  tenon_signature signature_;
};

/// Those of `inputs`, one for each port, that are given, over the caller's memory. A malformed one is an `Error`.
std::vector<NamedTensor> borrow_inputs(std::span<const Port> ports, const tenon_tensor* inputs);

}  // namespace tenon::capi
