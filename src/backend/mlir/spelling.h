// How MLIR's text spells types, literals and locations.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace tenon::mlir {

/// Any bytes as a string literal.
std::string string_literal(std::string_view text);

/// Integers have no sign in MLIR, and a small type is the byte that holds it.
std::string element_type(DType dtype);
/// A type such as "tensor<?x4xf32>", or with another `container` "memref<?x4xf32>".
std::string shaped_type(const Type& type, std::string_view container = "tensor");

/// The value without its type, exactly.
std::string literal(Scalar value);
/// An attribute such as "dense<[1, 2]>", without its type.
std::string dense_literal(const Tensor& tensor);

/// " loc(...)" with a file, line and column where the origin has them and its label otherwise; or nothing.
std::string location(const Origin& origin);

}  // namespace tenon::mlir
