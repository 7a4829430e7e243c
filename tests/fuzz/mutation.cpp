#include "fuzz/mutation.h"

#include <algorithm>
#include <cctype>
#include <cstring>

namespace tenon::test {
namespace {

/// The stretch around `at` whose characters all pass `belongs`.
template <typename Test>
std::string_view run_around(std::string_view text, size_t at, Test belongs) {
  size_t begin = at;
  size_t end = at;
  while (begin > 0 && belongs(text[begin - 1])) --begin;
  while (end < text.size() && belongs(text[end])) ++end;
  return text.substr(begin, end - begin);
}

enum class Piece : uint8_t { number, word, mark, group, line };

/// A piece that starts at or soon after a random place. It is empty if there is none.
std::string_view pick_piece(std::string_view text, Piece piece, Random& random) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const auto first = [&](std::string_view marks) {
    return std::min(text.find_first_of(marks, random.below(std::ssize(text) + 1)), text.size());
  };
  switch (piece) {
    case Piece::number: return run_around(text, first("0123456789"), is_letter);
    case Piece::word: return run_around(text, random.below(std::ssize(text) + 1), is_letter);
    case Piece::mark: return text.substr(first("+-*/%@^<>=,:.\"'#()[]{}\n"), 1);
    case Piece::line: return run_around(text, first("\n"), [](char c) { return c != '\n'; });
    case Piece::group: break;
  }
  const size_t begin = first("([{");
  size_t end = begin;
  for (int open = 0; end < text.size() && (open > 0 || end == begin); ++end) {
    open += std::strchr("([{", text[end]) != nullptr ? 1 : std::strchr(")]}", text[end]) != nullptr ? -1 : 0;
  }
  return text.substr(begin, end - begin);
}

std::string repeated(std::string_view piece, int64_t count) {
  std::string text;
  for (; count > 0 && text.size() < 1 << 14; --count) text += piece;
  return text;
}

}  // namespace

int64_t edge_number(Random& random) {
  if (!random.one_in(3)) return random.between(-2, 8);
  const uint64_t near = (uint64_t{1} << random.pick({5, 8, 16, 31, 32, 40, 62, 63, 63})) + random.between(-1, 1);
  return static_cast<int64_t>(random.one_in(4) ? -near : near);
}

std::string mutate_bytes(std::string bytes, std::string_view donor, Random& random) {
  const size_t at = random.below(std::ssize(bytes) + 1);
  const size_t width = std::min<size_t>(random.pick({1, 2, 4, 8, 8}), bytes.size() - at);
  const int64_t number = edge_number(random);
  switch (random.below(8)) {
    case 0: return bytes.substr(0, at);
    case 1: return bytes.erase(at, width);
    case 2: return bytes.insert(at, donor.substr(random.below(std::ssize(donor) + 1), 64));
    case 3: return bytes.insert(at, repeated(bytes.substr(at, random.below(64)), random.pick({1, 300})));
    default: return bytes.replace(at, width, reinterpret_cast<const char*>(&number), width);
  }
}

std::string mutate_text(std::string text, std::string_view donor, Random& random) {
  using enum Piece;
  const Piece piece = random.pick({number, number, number, word, word, word, mark, group, group, line});
  const std::string_view old = pick_piece(text, piece, random);
  const size_t at = old.data() - text.data();
  const std::string ending = piece == line ? "\n" : "";
  std::string fresh(pick_piece(random.one_in(3) ? text : donor, piece, random));
  switch (random.below(10)) {
    case 0: fresh = ""; break;
    case 1: fresh = repeated(std::string(old) + ending, random.pick({2, 2, 2, 3000})); break;
    case 2: fresh += (piece == line ? "\n" : ", ") + std::string(old); break;
    case 3: fresh = random.pick({"0.5", "1e400", "[]", "[[]]", "\"\"", "true", "none", "N", "N - 9", "N // 0"}); break;
    default:
      if (piece == number) fresh = std::to_string(edge_number(random));
  }
  return text.replace(at, old.size(), fresh);
}

}  // namespace tenon::test
