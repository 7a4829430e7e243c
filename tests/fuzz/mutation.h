// Small random changes that keep enough of an input's structure to get past a parser's first checks.
#pragma once

#include <string>
#include <string_view>

#include "common/random.h"

namespace tenon::test {

/// A small number, or one at which arithmetic overflows.
int64_t edge_number(Random& random);

/// Writes over a number, or cuts, repeats or splices a stretch.
std::string mutate_bytes(std::string bytes, std::string_view donor, Random& random);
/// Changes, drops, repeats or splices a token, a bracketed group or a line.
std::string mutate_text(std::string text, std::string_view donor, Random& random);
/// Changes, drops, repeats or splices fields of an ONNX model, and mends the lengths around them.
std::string mutate_onnx(std::string bytes, std::string_view donor, Random& random);

}  // namespace tenon::test
