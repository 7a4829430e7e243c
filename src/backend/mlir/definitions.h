// What follows `main` in a module: the functions of the kernels, and the large constants.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/unit.h"

namespace tenon::mlir {

class Definitions {
 public:
  /// The name of the unit's function. Equal units share one, unless they would blame different nodes.
  std::string function_for(const Call& call);
  /// An attribute with the tensor's elements and type.
  std::string attribute_for(const Tensor& tensor);
  /// Writes all that has been asked for.
  void append_to(std::string& text) const;

 private:
  std::map<std::string, std::string> names_;
  std::string functions_;
  std::vector<Tensor> resources_;
};

}  // namespace tenon::mlir
