#include "backend/cpu/left_rows.h"

#include "ops/linear.h"
#include "plan/prologue.h"

namespace tenon::cpu {

using namespace kernel;

namespace {

/// Rows that lie in runs of fewer elements than this are copied first.
constexpr int64_t kShortestRun = 8;
/// How far ahead the copy of a band asks for its source.
constexpr int64_t kStepsAhead = 12;

}  // namespace

LeftRows::LeftRows(Builder& k, const Graph& graph, const Node& node, int lanes)
    : k_(k),
      graph_(graph),
      node_(node),
      element_(graph.operand(node).type.dtype),
      word_(word_length(element_)),
      lanes_(lanes) {
  const Shape& left = graph.operand(node).shape();
  const auto first_row_axis = left.begin() + (graph.operand(node, 1).type.rank() - 3);
  batch_shape_ = {left.begin(), first_row_axis};
  row_shape_ = {first_row_axis, left.end() - 1};
  batch_ = Size::index("batch", product(batch_shape_));
  depth_ = ceil_div(left.back(), word_);
  if (!reads_columns(graph, node)) {
    run_ = longest_run();
  } else if (const std::optional<int64_t> step = step_in_place()) {
    step_ = *step;
    run_ = longest_run();
  }
  is_banded_ = reads_columns(graph, node) && !run_;
  if (is_banded_) step_ = kPanelWidth;
  if (run_ && *run_ != depth_) chunk_size_ -= chunk_size_ % run_->offset();
}

Position LeftRows::position_of(const Size& row, const Size& column) const {
  Position position = unflatten(batch_, batch_shape_);
  for (Size& coordinate : unflatten(row, row_shape_)) position.push_back(std::move(coordinate));
  position.push_back(column);
  return position;
}

Size LeftRows::whole_row(const Size& row) const { return k_.index(k_.value(rows_.start + row), product(row_shape_)); }

/// Where an element lies, if the operand is just a view of an input.
std::optional<Location> LeftRows::locate(const Size& row, const Size& step) const {
  return locate_element(graph_, node_.operands[0], position_of(row, step));
}

/// How far a run lies from the start of its row.
Size LeftRows::offset_of_run(const Size& run, const Size& length) const {
  return floor_div(locate(0, run * length * word_)->offset - locate(0, 0)->offset, word_);
}

/// The length of the runs in which the rows lie, if tiles can read them there. A row of a matrix is one run, and a
/// convolution's patch has one for each row of its filter.
std::optional<Size> LeftRows::longest_run() const {
  const Size row = Size::index("row", product(row_shape_));
  const auto lies_in_runs = [&](const Size& length) {
    const Size run = Size::index("run", floor_div(depth_, length));
    const Size step = Size::index("step", length * word_);
    return locate(row, run * length * word_ + step)->offset ==
           locate(row, 0)->offset + offset_of_run(run, length) * word_ + step * step_;
  };
  if (depth_ == 0 || has_ragged_word() || !locate(row, 0) || mod(locate(row, 0)->offset, word_) != 0)
    return std::nullopt;
  if (lies_in_runs(depth_)) return depth_;
  for (int64_t length = kDepthChunk; (depth_.constant() || step_ > 1) && length * word_ >= kShortestRun; --length) {
    if (mod(depth_, length) == 0 && lies_in_runs(length)) return length;
  }
  return std::nullopt;
}

/// How far apart the steps of a transposed operand lie, if the product has too few columns to pay for a copy.
std::optional<int64_t> LeftRows::step_in_place() const {
  if (at_most(node_.shape().back(), kWidestTile) != Truth::yes || !locate(0, 0)) return std::nullopt;
  const std::optional<int64_t> step = (locate(0, 1)->offset - locate(0, 0)->offset).constant();
  return step && *step > 1 && *step <= kWidestTile ? step : std::nullopt;
}

bool LeftRows::has_ragged_word() const { return mod(graph_.operand(node_).shape().back(), word_) != 0; }

/// The distance between staged rows, with room for a last vector that starts anywhere.
Size LeftRows::staged_stride() const { return round_up(depth_, lanes_) + lanes_; }

/// The steps that a band has room for. One more than a chunk keeps bands out of each other's sets of the cache.
Size LeftRows::band_depth() const { return min(depth_, chunk_size_) + 1; }

/// Where a row starts in its band, whose steps are `kPanelWidth` apart.
Reg LeftRows::band_address(const Size& row) const {
  return k_.advance(staged_, floor_div(row, kPanelWidth) * band_depth() * kPanelWidth + mod(row, kPanelWidth));
}

void LeftRows::reserve(const Size& block_rows) {
  if (!run_) staged_ = k_.scratch(element_, block_rows * (is_banded_ ? band_depth() : staged_stride() * word_));
}

void LeftRows::enter_block(const Size& batch, const Span& rows) {
  batch_ = batch;
  rows_ = rows;
  if (run_ || is_banded_) return;
  const NodeId operand = node_.operands[0];
  k_.for_each(rows_.length, [&](const Size& row) {
    const Size source = whole_row(row);
    const Reg start = k_.advance(staged_, row * staged_stride() * word_);
    for_row_vectors(k_, graph_, operand, lanes_, [&](const Lanes& at, const Size& step) {
      const Reg value = k_.splat(Body(k_, graph_, at).evaluate(operand, position_of(source, step)), lanes_);
      k_.store(k_.advance(start, step), value);
    });
    if (has_ragged_word()) k_.store(k_.advance(start, graph_[operand].shape().back()), k_.constant(element_, 0, word_));
  });
}

// A band is copied with rows along the lanes, as they lie.
void LeftRows::enter_chunk(const Span& steps) {
  steps_ = steps;
  if (!is_banded_) return;
  const NodeId operand = node_.operands[0];
  k_.for_each(steps_.length, [&](const Size& step) {
    const Size source = k_.index(k_.value(steps_.start + step), depth_);
    const Size ahead = k_.index(k_.value(source + kStepsAhead), depth_);
    for_vectors(k_, rows_, lanes_, [&](const Lanes& at) {
      const Reg value = Body(k_, graph_, at).evaluate(operand, position_of(at.position, source));
      k_.store(k_.advance(band_address(at.position - rows_.start), step * kPanelWidth), k_.splat(value, lanes_));
      prefetch_sources(k_, graph_, operand, position_of(at.position, ahead), ahead);
    });
  });
}

Reg LeftRows::address(const Size& row) const {
  if (is_banded_) return band_address(row);
  const auto as_words = [&](Reg start) { return word_ == 1 ? start : k_.reinterpret(start, DType::i32); };
  if (!run_) return k_.advance(as_words(staged_), row * staged_stride() + steps_.start);
  const Location start = *locate(rows_.start + row, 0);
  return k_.advance(as_words(k_.buffer(start.input)),
                    floor_div(start.offset, word_) + (has_several_runs() ? 0 : steps_.start * step_));
}

Size LeftRows::runs() const { return has_several_runs() ? floor_div(steps_.length, *run_) : 1; }

Size LeftRows::run_length() const { return has_several_runs() ? *run_ : steps_.length; }

Size LeftRows::run_offset(const Size& run) const {
  return has_several_runs() ? offset_of_run(floor_div(steps_.start, *run_) + run, *run_) : 0;
}

}  // namespace tenon::cpu
