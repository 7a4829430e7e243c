// Small operations that a module and its functions share.
#pragma once

#include "backend/mlir/writer.h"

namespace tenon::mlir {

/// Adds a `cf.assert`.
void assert_that(Writer& w, const Ssa& holds, const std::string& message);
/// A new tensor whose elements are undefined.
Ssa empty_tensor(Writer& w, const Type& type);
/// The tensor's size along an axis.
Ssa size_along(Writer& w, const Ssa& tensor, size_t axis);

}  // namespace tenon::mlir
