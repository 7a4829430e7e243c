#include "driver/drawing.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <tuple>

#include "support/text.h"

namespace tenon {
namespace {

using Box = Diagram::Box;
using Frame = Diagram::Frame;
using Arrow = Diagram::Arrow;

/// What to do on the way through a diagram, from top to bottom.
struct Visitor {
  std::function<void(size_t)> open_frame;
  std::function<void(size_t)> box;
  std::function<void(size_t)> close_frame;
};

void walk(const Diagram& diagram, const Visitor& visitor) {
  std::vector<size_t> open;
  size_t next = 0;
  for (size_t box = 0; box < diagram.boxes.size(); ++box) {
    for (; next < diagram.frames.size() && diagram.frames[next].first == box; ++next)
      visitor.open_frame(open.emplace_back(next));
    visitor.box(box);
    for (; !open.empty() && diagram.frames[open.back()].end == box + 1; open.pop_back())
      visitor.close_frame(open.back());
  }
}

/// Graphviz reads entities in a label, as well as escapes.
std::string dot_text(std::string_view text) {
  return join(text, "", [](char c) {
    if (c == '&') return std::string("&amp;");
    return c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  });
}

std::string xml_text(std::string_view text) {
  return join(text, "", [](char c) {
    return c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string{c};
  });
}

// Lengths in the picture, in pixels.
constexpr int kLine = 16;
constexpr int kPadding = 8;
constexpr int kGap = 22;
constexpr int kInset = 12;
constexpr int kLane = 12;
constexpr int kHead = 7;
/// A character of a 12-pixel monospaced font is about 7.3 wide.
constexpr int kBoxWidth = Diagram::kColumns * 22 / 3 + 2 * kPadding;

constexpr const char* kInk = "#333333";
constexpr const char* kLaneColours[] = {"#1f6fb5", "#c2571a", "#2a8a4a", "#8a46b0", "#a3830b", "#b03060"};

/// The boxes on one side that a box reaches through one lane.
struct Branch {
  size_t from = 0;
  bool back = false;
  std::vector<size_t> to;
  int lane = 0;

  size_t first() const { return std::min(from, to.front()); }
  size_t last() const { return std::max(from, to.back()); }
};

/// Gives each branch the innermost lane that is free, the earliest to end first, and returns the number of lanes.
int assign_lanes(std::vector<Branch>& branches) {
  std::ranges::sort(branches, {},
                    [](const Branch& branch) { return std::tuple(branch.last(), ~branch.first(), branch.from); });
  std::vector<size_t> free_from;
  for (Branch& branch : branches) {
    auto lane = std::ranges::find_if(free_from, [&](size_t box) { return box <= branch.first(); });
    if (lane == free_from.end()) lane = free_from.insert(lane, 0);
    // A branch arrives near a box's top and leaves near its bottom, so only those that go forward can share a box.
    *lane = branch.last() + (branch.back ? 1 : 0);
    branch.lane = static_cast<int>(lane - free_from.begin());
  }
  return static_cast<int>(free_from.size());
}

class SvgWriter {
 public:
  explicit SvgWriter(const Diagram& diagram)
      : diagram_(diagram),
        boxes_(diagram.boxes.size()),
        frames_(diagram.frames.size()),
        arrivals_(diagram.boxes.size()) {}

  std::string run() {
    std::vector<Branch> forward = branches(/*back=*/false);
    std::vector<Branch> back = branches(/*back=*/true);
    left_ = kGap + 2 * kInset + assign_lanes(back) * kLane;
    const int width = right() + 2 * kInset + assign_lanes(forward) * kLane + kGap;
    const int height = place(forward);

    add(R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )svg"
        R"svg(font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12" xml:space="preserve">)svg",
        width, height);
    add(R"(<rect width="{}" height="{}" fill="white"/>)", width, height);
    draw_text(left_ - 2 * kInset, kPadding, diagram_.title, "bold");
    for (size_t frame = 0; frame < frames_.size(); ++frame) draw_frame(diagram_.frames[frame], frames_[frame]);
    for (size_t box = 0; box < boxes_.size(); ++box) draw_box(diagram_.boxes[box], boxes_[box]);
    for (const Arrow& arrow : diagram_.arrows) {
      if (arrow.to == arrow.from + 1) draw_straight(arrow);
    }
    for (const Branch& branch : forward) draw_branch(branch);
    for (const Branch& branch : back) draw_branch(branch);
    add("</svg>");
    return std::move(text_);
  }

 private:
  struct Extent {
    int top = 0;
    int bottom = 0;
  };

  int right() const { return left_ + kBoxWidth; }

  std::vector<Branch> branches(bool back) const {
    std::vector<Branch> found;
    for (const Arrow& arrow : diagram_.arrows) {
      if (arrow.goes_back() != back || arrow.to == arrow.from + 1) continue;
      if (found.empty() || found.back().from != arrow.from) found.push_back({arrow.from, back});
      found.back().to.push_back(arrow.to);
    }
    return found;
  }

  /// Stacks the boxes and frames, leaving room for each arrow that arrives, and returns the picture's height.
  int place(const std::vector<Branch>& forward) {
    std::vector<int> arriving(boxes_.size());
    for (const Branch& branch : forward) {
      for (const size_t box : branch.to) ++arriving[box];
    }
    int y = kLine + kGap;
    const auto open_frame = [&](size_t frame) {
      frames_[frame].top = y;
      y += kLine + kInset;
    };
    const auto stack_box = [&](size_t box) {
      const int text = static_cast<int>(diagram_.boxes[box].lines.size()) * kLine;
      boxes_[box] = {y, y + std::max(text, arriving[box] * kPadding) + 2 * kPadding};
      y = boxes_[box].bottom + kGap;
    };
    const auto close_frame = [&](size_t frame) {
      y += kInset;
      frames_[frame].bottom = y - kGap;
    };
    walk(diagram_, {open_frame, stack_box, close_frame});
    return y;
  }

  template <typename... Arguments>
  void add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  void draw_text(int x, int top, std::string_view text, std::string_view weight) {
    add(R"(<text x="{}" y="{}" font-weight="{}">{}</text>)", x, top + kLine - 4, weight, xml_text(text));
  }

  void draw_frame(const Frame& frame, const Extent& extent) {
    const int inset = frame.repeats ? kInset : 2 * kInset;
    add(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="6" stroke="#888888" {}/>)", left_ - inset, extent.top,
        kBoxWidth + 2 * inset, extent.bottom - extent.top,
        frame.repeats ? R"(fill="white" stroke-dasharray="6 3")" : R"(fill="#f4f4f4")");
    draw_text(left_ - inset + kPadding, extent.top + kInset / 2, frame.title, frame.repeats ? "bold" : "normal");
  }

  void draw_box(const Box& box, const Extent& extent) {
    add(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="{}" fill="{}" stroke="{}"/>)", left_, extent.top, kBoxWidth,
        extent.bottom - extent.top, box.is_port ? kInset : 2, box.colour, kInk);
    for (int line = 0; line < std::ssize(box.lines); ++line) {
      draw_text(left_ + kPadding, extent.top + kPadding + line * kLine, box.lines[line],
                line == 0 && !box.is_port ? "bold" : "normal");
    }
  }

  /// An arrowhead whose tip is at (x, y), pointing one step along (dx, dy).
  void draw_head(int x, int y, int dx, int dy, std::string_view colour) {
    const int side = kHead / 2;
    add(R"(<path d="M{} {} l{} {} l{} {} z" fill="{}"/>)", x, y, -dx * kHead - dy * side, -dy * kHead - dx * side,
        2 * dy * side, 2 * dx * side, colour);
  }

  /// It runs near the right edge, clear of the titles of frames.
  void draw_straight(const Arrow& arrow) {
    const int x = right() - 3 * kInset;
    const int tip = boxes_[arrow.to].top;
    add(R"(<path d="M{} {} V{}" stroke="{}" stroke-width="1.5"/>)", x, boxes_[arrow.from].bottom, tip - kHead, kInk);
    draw_head(x, tip, 0, 1, kInk);
  }

  void draw_branch(const Branch& branch) {
    const int outward = branch.back ? -1 : 1;
    const int edge = branch.back ? left_ : right();
    const int x = edge + outward * (2 * kInset + (branch.lane + 1) * kLane);
    const int start = boxes_[branch.from].bottom - kPadding;
    const char* colour = kLaneColours[branch.lane % std::size(kLaneColours)];
    std::string path = fmt::format("M{} {} H{}", edge, start, x);
    int y = start;
    for (size_t turn = 0; turn < branch.to.size(); ++turn) {
      const size_t box = branch.to[branch.back ? branch.to.size() - 1 - turn : turn];
      y = boxes_[box].top + kPadding * (branch.back ? 1 : ++arrivals_[box]);
      path += fmt::format(" V{0} H{1} M{2} {0}", y, edge + outward * kHead, x);
      draw_head(edge, y, -outward, 0, colour);
    }
    add(R"(<path d="{}" fill="none" stroke="{}" stroke-width="1.5"{}/>)", path, colour,
        branch.back ? R"( stroke-dasharray="6 3")" : "");
  }

  const Diagram& diagram_;
  std::vector<Extent> boxes_;
  std::vector<Extent> frames_;
  std::vector<int> arrivals_;  ///< The arrows drawn so far into each box's right side.
  int left_ = 0;
  std::string text_;
};

}  // namespace

std::string draw_dot(const Diagram& diagram) {
  std::string text = fmt::format(
      "digraph plan {{\n"
      "graph [label=\"{}\", labelloc=t, labeljust=l, fontname=monospace, fontsize=12];\n"
      "node [shape=box, fontname=monospace, fontsize=11];\n",
      dot_text(diagram.title));
  const auto open_frame = [&](size_t number) {
    const Frame& frame = diagram.frames[number];
    text += fmt::format("subgraph cluster_{} {{\ngraph [label=\"{}\", style={}];\n", number, dot_text(frame.title),
                        frame.repeats ? "dashed" : "solid");
  };
  const auto add_box = [&](size_t number) {
    const Box& box = diagram.boxes[number];
    text += fmt::format("n{} [label=\"{}\\l\", style=\"filled{}\", fillcolor=\"{}\"];\n", number,
                        join(box.lines, "\\l", dot_text), box.is_port ? ",rounded" : "", box.colour);
  };
  walk(diagram, {open_frame, add_box, [&](size_t) { text += "}\n"; }});
  for (const Arrow& arrow : diagram.arrows) {
    text += fmt::format("n{} -> n{}{};\n", arrow.from, arrow.to,
                        arrow.goes_back() ? " [style=dashed, constraint=false]" : "");
  }
  return text + "}\n";
}

std::string draw_svg(const Diagram& diagram) { return SvgWriter(diagram).run(); }

}  // namespace tenon
