// Winograd's minimal filtering for 3 x 3 convolutions. A square tile of the output comes from a tile of the input that
// is 2 larger, with one product for each point of that, where the plain sum needs 9 for each output.
#pragma once

#include <vector>

#include "ops/value.h"

namespace tenon {

using Matrix = std::vector<std::vector<double>>;

/// The matrices that take a line of the input and of the filter to the points, and the products to a line of output.
struct WinogradMatrices {
  Matrix input;
  Matrix filter;
  Matrix output;
  Matrix gradient;  ///< The transpose of `output`, which takes a line of the output's gradient to the points.
};

/// The matrices for output tiles of side 2 or 4.
const WinogradMatrices& winograd_matrices(int64_t side);

/// The correlation of x[n, height, width, c], with `before` and `after` zeros around its two axes of space, and
/// weights[m, c, 3, 3], as [n, height, width, m].
Value winograd_conv(Value x, Value weights, const Shape& before, const Shape& after, int64_t side);

/// The gradient of the weights, as [3 x 3 x c, m], from x with its padding and the gradient g[n, height, width, m] of
/// the result.
Value winograd_filter_gradient(Value padded, Value g, int64_t side);

/// Whether a call of `winograd_input` takes tiles of an output's gradient, which do not overlap.
inline bool takes_gradient(const Node& input) { return input.integers.size() > 1; }

/// What packing the transformed weights[m, c, 3, 3] gives, computed by one product as a model runs.
Value pack_winograd_filter(Value weights, int64_t side);

/// The definitions of the three composites.
Value define_winograd_input(Value x, int64_t side, bool is_gradient);
Value define_winograd_filter(Value weights, int64_t side);
Value define_winograd_output(Value products, int64_t side, const Shape& space);

}  // namespace tenon
