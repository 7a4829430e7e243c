// Hashes that are the same in every process and on every machine.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon {

/// A 64-bit hash of `bytes`.
uint64_t hash_bytes(std::string_view bytes);

/// Folds `value` into the running hash `seed`.
uint64_t hash_combine(uint64_t seed, uint64_t value);

/// A 128-bit hash of `bytes` in hexadecimal, wide enough to stand for the content.
std::string content_key(std::string_view bytes);

}  // namespace tenon
