// Picking out elements, whose number only a run knows.
#pragma once

#include "ops/value.h"

namespace tenon::onnx {

/// The i64 positions, in row-major order, at which the bools of `mask` hold.
Value positions_where(Value mask);

/// How many of the bools of `mask` hold, as a new symbol.
Size count_where(Value mask);

}  // namespace tenon::onnx
