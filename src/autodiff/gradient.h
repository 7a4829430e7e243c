// Reverse-mode differentiation. Gradients are ordinary nodes, so they can be differentiated again.
#pragma once

#include "ops/control.h"

namespace tenon {

/// Appends, for each of `xs`, the gradient of the sum of `ys` times `seeds`, which have their types. An x may be any
/// value of floats; one that the ys do not depend on gets zeros. A node that has no gradient is an `Error` at its
/// origin.
Values gradients(const Values& ys, const Values& seeds, const Values& xs);
/// The same for the sum of the elements of `y`.
Values gradients(Value y, const Values& xs);

}  // namespace tenon
