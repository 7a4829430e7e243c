#include "onnx/operators/microsoft.h"

#include "ops/elementwise.h"
#include "support/error.h"

namespace tenon::onnx {

Value plus_input(Call& call, Value x, size_t position) {
  return call.has(position) ? x + broadcast_to(cast(call.input(position), x.dtype()), x.shape()) : x;
}

Value input_of_rank(Call& call, size_t position, int rank) {
  const Value x = call.input(position);
  if (x.rank() != rank) fail("its input {} must have {} axes, but is {}", position + 1, rank, to_string(x.type()));
  return x;
}

int64_t positive_integer(Call& call, std::string_view name) {
  const int64_t value = call.integer(name);
  if (value < 1) fail("its attribute '{}' must be positive, but is {}", name, value);
  return value;
}

void require_default(Call& call, std::string_view name, int64_t value) {
  const int64_t given = call.integer(name, value);
  if (given != value) fail("its attribute '{}' is {}, but only {} is supported", name, given, value);
}

}  // namespace tenon::onnx
