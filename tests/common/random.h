// Seeded choices that are the same with every standard library, and the range of seeds that a test runs.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <ranges>
#include <utility>
#include <vector>

namespace tenon::test {

/// A stream of choices, from the SplitMix64 generator.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }
  /// An integer from 0 up to but excluding `end`.
  int64_t below(int64_t end) { return static_cast<int64_t>(bits() % end); }
  /// An integer from `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  /// A number from -`limit` to `limit`.
  double within(double limit) { return (static_cast<double>(bits() >> 11) * 0x1p-52 - 1) * limit; }
  bool one_in(int64_t count) { return below(count) == 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (size_t end = items.size(); end > 1; --end) std::swap(items[end - 1], items[below(end)]);
  }

 private:
  uint64_t state_;
};

/// The seeds that TENON_TEST_SEEDS gives as "SEED" or "FIRST:END", or else the first `usual` ones.
inline std::ranges::iota_view<int64_t, int64_t> seeds(int64_t usual) {
  const char* text = std::getenv("TENON_TEST_SEEDS");
  if (text == nullptr) return {0, usual};
  char* rest = nullptr;
  const int64_t first = std::strtoll(text, &rest, 10);
  return {first, *rest == ':' ? std::strtoll(rest + 1, nullptr, 10) : first + 1};
}

}  // namespace tenon::test
