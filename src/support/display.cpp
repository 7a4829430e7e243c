#include "support/display.h"

#include <fmt/core.h>

#include <algorithm>

namespace tenon {
namespace {

/// The characters in UTF-8 text.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string quantity(double value, std::string_view unit) {
  constexpr std::string_view kPrefixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P"};
  constexpr double kRoundsToThousand = 999.5;
  size_t prefix = 3;
  for (; value >= kRoundsToThousand && prefix + 1 < std::size(kPrefixes); ++prefix) value /= 1000;
  for (; value > 0 && value * 1000 < kRoundsToThousand && prefix > 0; --prefix) value *= 1000;
  return fmt::format("{:.3g} {}{}", value, kPrefixes[prefix], unit);
}

std::string counted(int64_t count, std::string_view noun) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

std::string Table::text() const {
  std::vector<size_t> widths(alignments_.size());
  for (const Row& row : rows_) {
    for (size_t column = 0; column < row.cells.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), width_of(row.cells[column]));
    }
  }
  std::string text;
  for (const Row& row : rows_) {
    std::string line = indent_ + row.line;
    for (size_t column = 0; column < row.cells.size(); ++column) {
      const std::string& cell = row.cells[column];
      const std::string padding(widths[column] - width_of(cell), ' ');
      line += (alignments_[column] == '>' ? padding + cell : cell + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

}  // namespace tenon
