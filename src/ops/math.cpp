#include "ops/math.h"

#include "support/error.h"

namespace tenon {

const Graph& formula_of(Function function, DType dtype) {
  fail("{} is not implemented for {}", traits(function).name, name_of(dtype));
}

}  // namespace tenon
