// Quantities and tables for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// `value` to three digits with a metric prefix on `unit`, such as "1.25 GFLOP" or "840 us".
std::string quantity(double value, std::string_view unit);

/// `count` and `noun`, which gets an "s" unless there is one: "1 kernel", "22,565,376 parameters".
std::string counted(int64_t count, std::string_view noun);

/// Rows of text in aligned columns.
class Table {
 public:
  /// `alignments` has a '<' or a '>' for each column, and `indent` starts each row.
  explicit Table(std::string alignments, std::string indent = "  ")
      : alignments_(std::move(alignments)), indent_(std::move(indent)) {}

  /// Adds a row, which may have fewer cells than there are columns.
  void add(std::vector<std::string> cells) { rows_.push_back({std::move(cells)}); }
  /// Adds a line that stands outside the columns.
  void add_line(std::string line) { rows_.push_back({{}, std::move(line)}); }
  /// The rows, each ending in a line break.
  std::string text() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::string line;
  };

  std::string alignments_;
  std::string indent_;
  std::vector<Row> rows_;
};

}  // namespace tenon
