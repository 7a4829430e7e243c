// The language's rules for operands that meet: one element type, and broadcasting only of what is known to be 1.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lang/builtin.h"

namespace tenon::lang {

/// Whether integers and bools are computed with as they are, or as floats.
enum class Promotion : uint8_t { none, to_float };

/// The element type in which tensors and numbers meet. Tensors must have one type, which numbers take if they can.
DType common_dtype(const Call& call, std::span<const Argument> operands, Promotion promotion);

/// Of two sizes that must be equal, the one that says more.
Size plainer(const Size& left, const Size& right);

/// Gives `values` equal sizes, or sizes of 1, along all but their last `skipped` axes.
void align_shapes(const Call& call, std::span<Value> values, int skipped = 0);

/// `x`, checked to fill `shape` by the language's rule, but not yet repeated. `role` names it in a message.
Value align_to(const Call& call, Value x, const Shape& shape, std::string_view role);

/// The tensor in `slot`, which must have the element type of `like`.
Value tensor_like(const Call& call, std::string_view slot, Value like);

using Formula = std::function<Value(std::span<const Value>)>;

/// `formula` of `operands`, element by element. Of compile-time numbers it is one too, computed in 64 bits.
Object elementwise(const Call& call, std::span<const Argument> operands, Promotion promotion, const Formula& formula);

/// The greater or the lesser of the call's two operands, by `Function::max` or `Function::min`.
Object extreme_of_two(const Call& call, Function function);

/// The type of the first argument, for the training data that stands beside it.
inline Type same_type(const Call& call) { return call.arguments()[0].value.get<Value>()->type(); }

}  // namespace tenon::lang
