// The bounds on a program, which keep a mistaken one from taking unbounded time, memory or stack.
#pragma once

#include <cstdint>

namespace tenon::lang {

constexpr int64_t kMaxSourceBytes = 64 << 20;
constexpr int kMaxTokens = 4'000'000;  ///< In one file, with its comments. Each takes some 200 bytes once parsed.
constexpr int kMaxFunctions = 4096;    ///< In one module.
constexpr int kMaxParameters = 256;    ///< Of one function or graph.
constexpr int kMaxDepth = 256;         ///< Of brackets, of imports, of calls and of lists.
constexpr int kMaxNodes = 1'000'000;
constexpr int kMaxListItems = 1'000'000;
constexpr int64_t kMaxSteps = 10'000'000;  ///< Of expansion, which can take long without making any node.
constexpr int kMaxDiagnostics = 100;

}  // namespace tenon::lang
