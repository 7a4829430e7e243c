// What a drawing of a plan shows, apart from how it is laid out.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace tenon {

struct Compilation;
struct PlanSummary;

/// Boxes in the order in which they run, and the data that flows between them. All text is printable UTF-8.
struct Diagram {
  /// The most columns that a line of text takes.
  static constexpr size_t kColumns = 72;

  /// An input, a step or an output.
  struct Box {
    std::vector<std::string> lines;  ///< The first is its title.
    std::string colour;
    bool is_port = false;
  };

  /// A region, or steps that repeat: the boxes from `first` up to but excluding `end`.
  struct Frame {
    std::string title;
    size_t first = 0;
    size_t end = 0;
    bool repeats = false;
  };

  /// One that does not lead to a later box leads to the next round of a repetition.
  struct Arrow {
    size_t from = 0;
    size_t to = 0;

    bool goes_back() const { return to <= from; }
    auto operator<=>(const Arrow&) const = default;
  };

  std::string title;
  std::vector<Box> boxes;
  std::vector<Frame> frames;  ///< In order, each before those inside it.
  std::set<Arrow> arrows;
};

/// The diagram of a compilation and its summary. In a long plan, steps that repeat are shown once.
Diagram diagram_of(const Compilation& compilation, const PlanSummary& plan);

}  // namespace tenon
