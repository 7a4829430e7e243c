// Multiplying 32-bit words and adding the products to sums: one f32, two bf16, or four u8 by four i8.
#pragma once

#include <functional>
#include <vector>

#include "ir/target.h"
#include "kernel/builder.h"

namespace tenon::cpu {

/// Gives a vector of sums after some products of the words `left`, which is a scalar, and `right`.
using WordProduct = std::function<kernel::Reg(kernel::Reg sums, kernel::Reg left, kernel::Reg right)>;

/// How a target multiplies words. Where it has no one instruction for that, it goes along the summed axis several times
/// and takes a part of each word, which needs no more registers than f32 does.
struct WordProducts {
  std::vector<WordProduct> passes;
  /// If set, a pass that reads only the right words, and gives the sums that every row starts from.
  WordProduct start;
};

/// The products for a left operand of `element`, which is f32, bf16 or u8. Sums of bytes are exact.
WordProducts word_products(kernel::Builder& k, const Target& target, DType element);
/// The same for bytes on a target with `ByteDot::pairs`, where no pair of products saturates.
WordProducts small_byte_products(kernel::Builder& k);

}  // namespace tenon::cpu
