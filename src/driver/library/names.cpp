#include "driver/library/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tenon::library {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_alphanumeric(char letter) { return is_digit(letter) || is_lower(letter) || (letter >= 'A' && letter <= 'Z'); }

/// The C library has functions such as `sem_open`, which a model's must not replace.
constexpr std::array<std::string_view, 7> kTaken = {"fts", "fts64", "iconv", "mq", "pidfd", "sem", "shm"};

}  // namespace

std::string c_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const std::string pair = {literal.back(), letter};
    const bool is_mark = pair == "/*" || pair == "*/" || pair == "??";
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && !is_mark;
    literal += is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  }
  return literal + '"';
}

std::string c_words(std::string_view text) {
  std::string words;
  for (const char letter : text) {
    if (is_alphanumeric(letter)) {
      words += letter;
    } else if (!words.empty() && words.back() != '_') {
      words += '_';
    }
  }
  if (words.ends_with('_')) words.pop_back();
  return words;
}

std::string c_prefix(std::string_view name) {
  std::string words = c_words(name);
  if (words.empty()) return "model";
  const bool is_taken = std::ranges::count(kTaken, words) > 0 || upper_case(words + '_').starts_with("TENON_");
  return is_taken || is_digit(words[0]) ? "model_" + words : words;
}

std::string upper_case(std::string text) {
  for (char& letter : text) letter = is_lower(letter) ? static_cast<char>(letter - 'a' + 'A') : letter;
  return text;
}

}  // namespace tenon::library
