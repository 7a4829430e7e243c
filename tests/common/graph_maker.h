// The state of a random graph that is being built, and the steps that extend it.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "common/random.h"
#include "common/random_graph.h"
#include "ops/value.h"

namespace tenon::test {

/// Makes sizes and operands. The value of each symbol in each trial is fixed when the symbol is made, so a step can
/// ask whether what it is about to do will be valid and small.
class GraphMaker {
 public:
  explicit GraphMaker(uint64_t seed);

  /// A constant or a symbol, of at most `limit`, and often at an edge of a vector or a tile.
  Size size(int64_t limit);
  /// A size that is 1 in some trials and `size` in the others.
  Size one_or(const Size& size);
  /// The least and the greatest value of a size in the trials.
  int64_t least(const Size& size) const;
  int64_t most(const Size& size) const;
  /// How large a new axis may be beside `shape`, for the tensor to stay small.
  int64_t room_beside(const Shape& shape) const;
  /// `shape` with some sizes made 1, now or at run time, and perhaps without its first axes.
  Shape narrowed(const Shape& shape);

  /// A new input, or a constant if the shape allows. Floats lie within `limit`.
  Value fresh(DType dtype, const Shape& shape, double limit = 2);
  /// New integers that are valid indices into an axis of `extent`, which is never 0.
  Value indices(const Shape& shape, const Size& extent);
  /// A value to combine with `x`, of its type and of a shape that broadcasts to its own.
  Value partner(Value x);
  /// Whether `x` is one of `exact_nodes`.
  bool is_exact(Value x) const;

  /// Takes the steps, and hands the graph over.
  RandomGraph finish() &&;

  Random random;

 private:
  Value operand(const Type& type, const std::function<Scalar(const SymbolValues&)>& element);
  Size new_symbol(const std::function<int64_t(const SymbolValues&)>& value);
  int64_t extent(int64_t limit);
  Value start();

  RandomGraph result_;
  std::vector<Size> symbols_;
  std::vector<Value> values_;
  int64_t budget_;  ///< The most elements in one tensor.
  bool is_static_;
};

/// Makes a new value from `x`, or nothing if the step does not suit it.
using Step = std::optional<Value> (*)(GraphMaker& maker, Value x);

/// Steps over elements and positions, each listed as often as it should be taken.
std::vector<Step> basic_steps();
/// Steps that sum: reductions, products, and the layers of networks.
std::vector<Step> sum_steps();

}  // namespace tenon::test
