// The loop generator's schedule for results whose sources lie in another order. It computes with the lanes along the
// axis in which the sources run, and turns the vectors in registers.
#include <algorithm>

#include "backend/cpu/generators.h"
#include "kernel/body.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int64_t kTaskElements = 4096;
constexpr int64_t kTaskColumns = 256;
constexpr int64_t kFewestTaskRows = 64;
/// Rows up to this long, such as the colours of a pixel, are interleaved instead of filling part of a square.
constexpr int64_t kLongestInterleaved = 4;

class TransposingGenerator {
 public:
  TransposingGenerator(const Unit& unit, const Target& target, int down, int across)
      : k_(unit),
        graph_(unit.graph),
        result_(unit.anchor),
        shape_(graph_[result_].shape()),
        lanes_(target.lanes()),
        down_(down),
        across_(across) {}

  Kernel run() {
    const Size& length = shape_[across_];
    const Size height =
        round_up(max(floor_div(kTaskElements, min(max(length, 1), kTaskColumns)), kFewestTaskRows), lanes_);
    Shape grid = shape_;
    grid[down_] = ceil_div(shape_[down_], height);
    grid[across_] = ceil_div(length, kTaskColumns);
    task_ = unflatten(k_.tasks(product(grid)), grid);
    for (size_t axis = 0; axis < grid.size(); ++axis) task_[axis] = k_.index(k_.value(task_[axis]), grid[axis]);

    const Span rows = piece_of(shape_[down_], height, task_[down_]);
    const bool adjacent = product(std::span(shape_).subspan(down_ + 1)) == length;
    if (adjacent && length.constant() && length.offset() <= kLongestInterleaved) {
      for_vectors(k_, rows, lanes_, [&](const Lanes& at) { interleave(at); });
    } else {
      const Span columns = piece_of(length, kTaskColumns, task_[across_]);
      for_squares(rows, [&](const Span& tall) { for_squares(columns, [&](const Span& wide) { turn(tall, wide); }); });
    }
    return k_.finish();
  }

 private:
  Position position_of(const Size& row, const Size& column) const {
    Position position = task_;
    position[down_] = row;
    position[across_] = column;
    return position;
  }

  Reg compute(const Lanes& at, const Size& column) {
    return k_.splat(Body(k_, graph_, at).evaluate(result_, position_of(at.position, column)), lanes_);
  }

  void interleave(const Lanes& at) {
    const int length = static_cast<int>(shape_[across_].offset());
    Regs columns;
    for (int column = 0; column < length; ++column) columns.push_back(compute(at, column));
    const Reg start = k_.advance(k_.result(), flatten(position_of(at.position, 0), shape_));
    for (int first = 0; first < length * lanes_; first += lanes_) {
      std::vector<int> rows;
      std::vector<int> picks;
      for (int element = first; element < first + lanes_; ++element) {
        rows.push_back(element / length);
        picks.push_back(element % length * lanes_ + rows.back());
      }
      k_.store(k_.advance(start, first), pick_lanes(k_, columns, picks),
               at.mask.valid() ? pick_lanes(k_, {at.mask}, rows) : Reg{});
    }
  }

  void for_squares(const Span& span, const std::function<void(const Span&)>& body) {
    k_.for_each(ceil_div(span.length, lanes_), [&](const Size& square) {
      body(piece_of(span.extent, lanes_, floor_div(span.start, lanes_) + square));
    });
  }

  /// Goes through scratch memory on both sides, so that the body and the store are emitted once.
  void turn(const Span& rows, const Span& columns) {
    const Reg square = k_.scratch(graph_[result_].type.dtype, lanes_ * lanes_);
    const auto line = [&](const Size& number) { return k_.advance(square, number * lanes_); };
    for_vectors(k_, rows, lanes_, [&](const Lanes& at) {
      k_.for_each(columns.length, [&](const Size& column) {
        k_.store(line(column), compute(at, k_.index(k_.value(columns.start + column), columns.extent)));
      });
    });
    Regs lines;
    for (int number = 0; number < lanes_; ++number) lines.push_back(k_.load(line(number), lanes_));
    lines = transpose_square(k_, std::move(lines));
    for (int number = 0; number < lanes_; ++number) k_.store(line(number), lines[number]);
    for_vectors(k_, columns, lanes_, [&](const Lanes& at) {
      k_.for_each(rows.length, [&](const Size& row) {
        const Size offset = flatten(position_of(rows.start + row, at.position), shape_);
        k_.store(k_.advance(k_.result(), offset), k_.load(line(row), lanes_), at.mask);
      });
    });
  }

  Builder k_;
  const Graph& graph_;
  NodeId result_;
  const Shape& shape_;
  int lanes_;
  int down_;
  int across_;
  Position task_;
};

}  // namespace

Kernel generate_transposing(const Unit& unit, const Target& target, int down, int across) {
  return TransposingGenerator(unit, target, down, across).run();
}

}  // namespace tenon::cpu
