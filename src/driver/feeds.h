// Making a model's inputs, from users' arrays or at random.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "driver/model.h"

namespace tenon {

/// `tensor` with the element type of `port`, which is the same data if it has that type already. Any number becomes
/// complex, any real number a float, and integers and bools become one another when every value fits. Anything else is
/// an `Error` that names the input.
Tensor convert_feed(const Port& port, Tensor tensor);

/// What decides random inputs.
struct RandomFeedOptions {
  uint64_t seed = 0;
  /// A symbol that is not here follows one that is, if they are broadcast together or are the same axis of inputs of
  /// one rank. Otherwise it is 1 if it leads the axes of an input, as a batch does, or else 32. Where a requirement
  /// would then fail, the least sizes that meet it are taken.
  SymbolValues dims;
};

/// A random tensor for each input that has no default. Floats and complex parts are normal around 0; integers and bools
/// are 0 or 1, which nearly any model accepts as an index or a mask. The same options give the same values.
std::vector<NamedTensor> random_feeds(const Blueprint& model, const RandomFeedOptions& options);

/// The symbols that the shapes of `ports` depend on.
std::set<std::string> size_names(std::span<const Port> ports);

/// The value of each symbol that is the size of an axis of one of `ports`, as `feeds` have it.
SymbolValues sizes_in_feeds(std::span<const Port> ports, std::span<const NamedTensor> feeds);

}  // namespace tenon
