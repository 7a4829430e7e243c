// A unit as operations on tensors. Its maps and views become the bodies of `linalg.generic`; each reduction, product,
// scan, scatter and sort in it is a stage of its own.
#pragma once

#include <functional>

#include "backend/mlir/elements.h"
#include "plan/unit.h"

namespace tenon::mlir {

/// What the function around a unit provides.
struct Surroundings {
  Fidelity fidelity = Fidelity::exact;
  Ssas inputs;
  Ssa destination;  ///< A tensor of the result's type, to be overwritten.
  /// A tensor for an inner value, whose elements are undefined.
  std::function<Ssa(const Type&)> allocate;
  /// A tensor of which only the sizes are used.
  std::function<Ssa(const Type&)> outline;
  FaultHandler on_fault;  ///< Its nodes are the unit's.
};

/// Adds the operations of a unit whose parameters are defined, and gives its result.
Ssa write_unit(Writer& writer, const Unit& unit, const Surroundings& surroundings);

}  // namespace tenon::mlir
