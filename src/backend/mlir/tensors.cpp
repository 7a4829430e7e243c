#include "backend/mlir/tensors.h"

#include <fmt/format.h>

#include "backend/mlir/spelling.h"
#include "support/error.h"

namespace tenon::mlir {

void assert_that(Writer& w, const Ssa& holds, const std::string& message) {
  w.add(fmt::format("cf.assert {}, {}", holds.name, string_literal(message)));
}

Ssa empty_tensor(Writer& w, const Type& type) {
  const std::string sizes = names_of(w.dynamic_sizes(type.shape));
  return w.add(shaped_type(type), fmt::format("tensor.empty({}) : {}", sizes, shaped_type(type)));
}

Ssa size_along(Writer& w, const Ssa& tensor, size_t axis) {
  return w.pure("index", fmt::format("tensor.dim {}, {} : {}", tensor.name, w.size(static_cast<int64_t>(axis)).name,
                                     tensor.type));
}

}  // namespace tenon::mlir
