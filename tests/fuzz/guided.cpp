// `fuzz_parsers --PARSER [LIBFUZZER'S ARGUMENTS]`: what libFuzzer calls.
#include <algorithm>
#include <array>

#include "fuzz/parsers.h"

namespace {

const tenon::test::Parser* parser = nullptr;
/// Recent inputs, from which changes borrow.
std::array<std::string, 512> donors;

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t limit);

// libFuzzer skips arguments that start with two dashes.
[[gnu::visibility("default")]] int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::string_view first = *count > 1 ? (*arguments)[1] : "";
  parser = &tenon::test::parser_named(first.starts_with("--") ? first.substr(2) : "");
  return 0;
}

[[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t limit, unsigned seed) {
  tenon::test::Random random(seed);
  if (random.one_in(6)) return LLVMFuzzerMutate(data, size, limit);
  const std::string bytes(data, data + size);
  donors[random.below(donors.size())] = bytes;
  const std::string& donor = donors[random.below(donors.size())];
  const std::string changed = parser->mutate(bytes, donor.empty() ? bytes : donor, random);
  return std::copy_n(changed.begin(), std::min(changed.size(), limit), data) - data;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  parser->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
}
