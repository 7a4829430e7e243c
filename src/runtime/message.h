// Why a run failed.
#pragma once

#include <cstdint>

#include "runtime/plan_format.h"

namespace tenon::runtime {

/// A tensor that the caller gives: dense, row-major, and aligned for its element type.
struct Argument {
  const void* data = nullptr;
  const int64_t* shape = nullptr;
  int32_t rank = 0;
};

/// Text that ends in a zero byte. What does not fit is cut off.
struct Message {
  char text[4096];
};

/// Makes `text` the message, and returns false for the caller to pass on.
bool report(Message& message, const char* text);
/// The same for a text of the plan, with its marks filled in.
bool report(Message& message, Records<char> text, int64_t first, int64_t second, const Argument* given = nullptr);

}  // namespace tenon::runtime
