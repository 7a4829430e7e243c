// The types of values in a graph.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "ir/size.h"
#include "ir/tensor.h"

namespace tenon {

/// The most axes that a tensor may have.
constexpr int kMaxRank = 32;

/// A size for each axis, outermost first.
using Shape = std::vector<Size>;

/// An element type and a shape. The rank is always known at compile time.
struct Type {
  DType dtype = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Type&) const = default;
};

/// The number of elements in a tensor of this shape.
Size product(std::span<const Size> shape);
/// The shape with these sizes.
Shape shape_of(const Extents& extents);
/// The sizes, if all are known at compile time.
std::optional<Extents> static_extents(const Shape& shape);
/// The sizes for the given values of symbols, all of which must be there.
Extents evaluate(const Shape& shape, const SymbolValues& values);

/// A shape in the form "[batch, 64]".
std::string to_string(const Shape& shape);
/// A type in the form "f32[batch, 64]".
std::string to_string(const Type& type);

}  // namespace tenon
