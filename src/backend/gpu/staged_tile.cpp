// A large tile on Hopper, whose tensor cores read both sides from shared memory while later stages arrive there.
//
// A stage holds 64 halves of each row, and then of each column. The eight runs of a line are in the order that wgmma
// calls a 128-byte swizzle: run r of line i lies at r xor (i mod 8).
#include "backend/gpu/tile.h"

namespace tenon::gpu {
namespace {

constexpr int kLineRuns = kStageLineWords / kRunWords;
constexpr int64_t kMostLines = 512;

/// This thread's part in bringing one side into the stages: the same run of some neighbouring lines.
class Porter {
 public:
  /// `slot_of` says where in a stage each of the tile's `lines` goes.
  Porter(Workgroup& k, const Factor& factor, DType element, const Size& first_line, int lines,
         const std::function<Size(const Size&)>& slot_of)
      : k_(k), factor_(factor), element_(element), count_(lines * kLineRuns / k.threads()) {
    const Position own = k.split(k.thread(), {k.threads() / kLineRuns, kLineRuns});
    first_ = first_line + own[0] * count_;
    run_ = own[1];
    copies_ = locate_run(k, factor, element, first_, run_).has_value();
    for (int number = 0; number < count_; ++number) {
      const Size slot = slot_of(own[0] * count_ + number);
      const Reg place = k.apply(Function::bit_xor, {k.value(run_), k.value(mod(slot, kLineRuns))});
      offsets_.push_back(k.named(slot * kLineRuns + k.index(place, kLineRuns), kMostLines * kLineRuns) * kRunWords);
    }
  }

  /// The words of a turn that must go through registers, because they are computed or turned on the way.
  Reg fetch(const Size& turn) {
    return copies_ ? k_.constant(DType::u32, 0) : read_runs(k_, factor_, element_, first_, count_, run_of(turn));
  }

  void put(const Size& turn, Reg fetched, Reg stage) {
    for (int number = 0; number < count_; ++number) {
      const Reg address = k_.advance(stage, offsets_[number]);
      if (!copies_) {
        k_.store(address, kernel::take_lanes(k_, fetched, number * kRunWords, kRunWords));
      } else if (const std::optional<Reg> source = locate_run(k_, factor_, element_, first_ + number, run_of(turn))) {
        k_.copy(address, *source, has_run(k_, factor_, run_of(turn)));
      } else {
        k_.store(address, read_runs(k_, factor_, element_, first_ + number, 1, run_of(turn)));
      }
    }
  }

 private:
  Size run_of(const Size& turn) const { return turn * kLineRuns + run_; }

  Workgroup& k_;
  const Factor& factor_;
  DType element_;
  int count_;
  Size first_;
  Size run_;
  bool copies_;
  std::vector<Size> offsets_;
};

}  // namespace

Reg Tile::accumulate_in_stages(const Factor& left, const Size& first_row, const Factor& right,
                               const Size& first_column) {
  const int height = tiling_.height();
  const int stage_words = (height + tiling_.width()) * kStageLineWords;
  const Reg memory = k_.claim_shared(DType::u32, int64_t{stage_words} * tiling_.stages);
  const auto stage_of = [&](const Size& turn) {
    return k_.advance(memory, k_.named(mod(turn, tiling_.stages), tiling_.stages) * stage_words);
  };
  Porter rows(k_, left, tiling_.element, first_row, height, [](const Size& row) { return row; });
  // Thread t gets the sums of slots 2t and 2t + 1 in each eight, which are to be neighbouring columns.
  Porter columns(k_, right, tiling_.element, first_column, tiling_.width(), [&](const Size& column) {
    const Position at = unflatten(column, {tiling_.blocks, kBlockThreads, kOwnColumns / 2, 2});
    return height + at[0] * kBlockColumns + at[2] * 8 + at[1] * 2 + at[3];
  });
  const auto bring = [&](const Size& turn, const Regs& fetched) {
    rows.put(turn, fetched[0], stage_of(turn));
    columns.put(turn, fetched[1], stage_of(turn));
    return Regs{rows.fetch(turn + 1), columns.fetch(turn + 1)};
  };

  // One stage is multiplied, and the one before it may still be.
  const int ahead = tiling_.stages - 2;
  Regs state = k_.fold(ahead - 1, {rows.fetch(0), columns.fetch(0)}, [&](const Size& turn, const Regs& fetched) {
    const Regs next = bring(turn, fetched);
    k_.await_copies(ahead);
    return next;
  });
  state = bring(ahead - 1, state);
  state.push_back(zeros());
  const Size own_rows = floor_div(down_, kWarpgroup / kWarp) * 64;
  state = k_.fold(ceil_div(left.depth, 2 * kStageLineWords), state, [&](const Size& turn, const Regs& current) {
    k_.await_copies(ahead - 1);
    k_.barrier();
    Regs next = bring(turn + ahead, current);
    next.push_back(k_.wgmma(tiling_.element, current.back(), k_.advance(stage_of(turn), own_rows * kStageLineWords),
                            k_.advance(stage_of(turn), int64_t{height} * kStageLineWords)));
    return next;
  });
  k_.await_copies(0);
  const int own_columns = tiling_.blocks * kOwnColumns;
  return k_.rearrange(k_.await_sums(state.back()), tiling_.sums(),
                      [&](int sum) { return sum % own_columns / 2 * 4 + sum / own_columns * 2 + sum % 2; });
}

}  // namespace tenon::gpu
