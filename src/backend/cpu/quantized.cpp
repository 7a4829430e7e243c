// The generator for products with quantised matrices. A task rounds a block of rows to 8 bits and multiplies it by some
// strips. One row reads the strips as they lie; several unpack each strip once. Both add up in the same order.
#include <algorithm>

#include "backend/cpu/byte_sums.h"
#include "backend/cpu/generators.h"
#include "backend/cpu/rounded_rows.h"
#include "kernel/epilogue.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int kTileVectors = 2;
constexpr int64_t kMostRows = 132;
/// A block of rounded rows stays in the second-level cache.
constexpr int64_t kBlockBytes = 384 << 10;
/// How far ahead one row asks for its weights.
constexpr int64_t kPrefetchBytes = 4096;

/// Where a tile finds the weights of one group. Each gives a vector from a column on.
struct GroupWeights {
  std::function<Reg(const Size& word, int column)> codes;
  std::function<Reg(int run, int column)> scale;
  std::function<Reg(int run, int column)> least;
};

/// A strip of one matrix in scratch memory, a byte for each code.
struct UnpackedStrip {
  Reg codes;
  Reg scales;
  Reg leasts;
};

class QuantizedGenerator {
 public:
  QuantizedGenerator(const Unit& unit, const Target& target)
      : k_(unit),
        unit_(unit),
        graph_(unit.graph),
        target_(target),
        lanes_(target.lanes()),
        tile_rows_(target.vector_registers >= 32 ? 6 : 4) {
    for (int32_t index = 0; index < graph_.size(); ++index) {
      if (!graph_[{index}].is(Composite::quantized_contract)) continue;
      products_.push_back({index});
      matrices_.emplace_back(k_, graph_, graph_[{index}], target);
    }
    const Shape& shape = graph_[unit.anchor].shape();
    row_shape_ = {shape.begin(), shape.end() - 1};
    columns_ = shape.back();
    groups_ = graph_.operand(graph_[unit.anchor]).shape().back().offset() / kGroupSize;
  }

  Kernel run() {
    const Size rows = product(row_shape_);
    const Size threads = thread_count();
    const int64_t most = std::clamp<int64_t>(kBlockBytes / (groups_ * kGroupSize), tile_rows_, kMostRows);
    const Size needed = ceil_div(rows, most);
    // Beyond one block, each thread gets as many.
    const Size wanted = max(1, round_up(needed, threads) * min(needed - 1, 1));
    const Size block_rows = rows == 1 ? 1 : round_up(ceil_div(rows, wanted), tile_rows_);
    const Size blocks = ceil_div(rows, block_rows);
    const Size strips = ceil_div(columns_, kStripWidth);
    const Size parts = min(ceil_div(min(threads, 2) * threads, blocks), strips);

    rounded_.emplace(k_, graph_, graph_[unit_.anchor].operands[0], block_rows, lanes_, matrices_);
    sums_ = k_.scratch(DType::f32, std::ssize(matrices_) * tile_rows_ * kStripWidth);
    for (size_t matrix = 0; rows != 1 && matrix < matrices_.size(); ++matrix) {
      const int64_t factors = groups_ * matrices_[matrix].runs() * kStripWidth;
      unpacked_.push_back({k_.scratch(DType::i32, groups_ * kGroupWords * kStripWidth), k_.scratch(DType::f32, factors),
                           k_.scratch(DType::f32, matrices_[matrix].has_least() ? factors : 0)});
    }
    for_each_task(k_, unit_, {blocks, parts}, lanes_, [&](const Position& task) {
      rows_ = rows == 1 ? Span{1} : piece_of(rows, block_rows, task[0]);
      if (!rows_.length.constant()) rows_.length = k_.index(k_.value(rows_.length - 1), block_rows) + 1;
      const Size first = floor_div(task[1] * strips, parts);
      multiply(first, floor_div((task[1] + 1) * strips, parts) - first);
    });
    return k_.finish();
  }

 private:
  Size whole_row(const Size& row) { return k_.index(k_.value(rows_.start + row), rows_.extent); }

  void multiply(const Size& first_strip, const Size& strips) {
    const Size several = min(rows_.length - 1, 1);
    const Size tiles = ceil_div(rows_.length, tile_rows_);
    // Memory has work while the rows are rounded.
    k_.for_each(std::min<int64_t>(distance(matrices_[0]), groups_), [&](const Size& group) {
      for (const StripReader& matrix : matrices_) matrix.prefetch(first_strip, group);
    });
    // The last tile is filled with copies of the last row.
    k_.for_each(1 + several * (tiles * tile_rows_ - 1),
                [&](const Size& row) { rounded_->stage(row, whole_row(min(row, rows_.length - 1))); });
    k_.for_each(strips, [&](const Size& number) {
      strip_ = k_.index(k_.value(first_strip + number), ceil_div(columns_, kStripWidth));
      when(several, [&] { unpack_strip(); });
      k_.for_each(tiles, [&](const Size& tile) {
        for (size_t matrix = 0; matrix < matrices_.size(); ++matrix) {
          when(1 - several, [&] { multiply_row(matrix); });
          when(several, [&] { multiply_tile(matrix, tile, tiles); });
        }
        k_.for_each(min(rows_.length - tile * tile_rows_, tile_rows_), [&](const Size& row) { finish_row(tile, row); });
      });
    });
  }

  void when(const Size& count, const std::function<void()>& body) {
    k_.for_each(count, [&](const Size&) { body(); });
  }

  static int64_t distance(const StripReader& matrix) {
    return kPrefetchBytes / (kGroupSize * kStripWidth * matrix.bits() / 8);
  }

  Reg sums_at(size_t matrix, const Size& row, const Size& column) {
    return k_.advance(sums_, (static_cast<int64_t>(matrix) * tile_rows_ + row) * kStripWidth + column);
  }

  /// Adds one group to `sums`, which holds the vectors of each row in turn.
  Regs add_group(const StripReader& matrix, const Size& first_row, int rows, const Size& group,
                 const GroupWeights& weights, Regs sums) {
    const int vectors = static_cast<int>(sums.size()) / rows;
    for (int run = 0; run < matrix.runs(); ++run) {
      std::vector<ByteSums> dots;
      for (int row = 0; row < rows; ++row)
        dots.insert(
            dots.end(), vectors,
            {k_, target_, matrix.bits(), k_.splat(rounded_->offset(matrix, first_row + row, group, run), lanes_)});
      const int words = kGroupWords / matrix.runs();
      const auto add_word = [&](const Size& number) {
        const Size word = run * words + number;
        Regs codes;
        for (int vector = 0; vector < vectors; ++vector) codes.push_back(weights.codes(word, vector * lanes_));
        for (int row = 0; row < rows; ++row) {
          const Reg four = rounded_->word(first_row + row, group, word);
          for (int vector = 0; vector < vectors; ++vector) dots[row * vectors + vector].add(codes[vector], four);
        }
      };
      // One row unpacks each word in its own way.
      for (int word = 0; rows == 1 && word < words; ++word) add_word(word);
      if (rows > 1) ByteSums::add_words(dots, words, add_word);
      Regs scales;
      Regs leasts;
      for (int vector = 0; vector < vectors; ++vector) {
        scales.push_back(weights.scale(run, vector * lanes_));
        if (matrix.has_least()) leasts.push_back(weights.least(run, vector * lanes_));
      }
      for (int row = 0; row < rows; ++row) {
        const Reg row_scale = rounded_->scale(first_row + row, group);
        const Reg negated = matrix.has_least() ? rounded_->negated_sum(matrix, first_row + row, group, run) : Reg{};
        for (int vector = 0; vector < vectors; ++vector) {
          Reg& sum = sums[row * vectors + vector];
          const Reg dot = k_.convert(Function::cast, dots[row * vectors + vector].total(), DType::f32);
          sum = k_.apply(Function::fma, {dot, k_.apply(Function::multiply, {scales[vector], row_scale}), sum});
          if (matrix.has_least()) sum = k_.apply(Function::fma, {leasts[vector], negated, sum});
        }
      }
    }
    return sums;
  }

  void multiply_row(size_t number) {
    const StripReader& matrix = matrices_[number];
    const Regs zeros(kStripWidth / lanes_, k_.constant(DType::f32, 0, lanes_));
    const Regs sums = k_.fold(groups_, zeros, [&](const Size& group, const Regs& before) {
      const auto codes = [&](const Size& which, int column) {
        const auto word = static_cast<int>(which.offset());
        if (column == 0) matrix.prefetch(strip_, group + distance(matrix), word, kGroupWords);
        return matrix.codes(strip_, group, word, column);
      };
      const GroupWeights weights{codes, [&](int run, int column) { return matrix.scale(strip_, group, run, column); },
                                 [&](int run, int column) { return matrix.least(strip_, group, run, column); }};
      return add_group(matrix, 0, 1, group, weights, before);
    });
    for (int vector = 0; vector < sums.size(); ++vector) k_.store(sums_at(number, 0, vector * lanes_), sums[vector]);
  }

  Reg unpacked_at(Reg array, const Size& group, int each, const Size& which, const Size& column) {
    return k_.advance(array, (group * each + which) * kStripWidth + column);
  }

  void unpack_strip() {
    for (size_t number = 0; number < matrices_.size(); ++number) {
      const StripReader& matrix = matrices_[number];
      const auto& [codes, scales, leasts] = unpacked_[number];
      k_.for_each(groups_, [&](const Size& group) {
        for (int column = 0; column < kStripWidth; column += lanes_) {
          for (int word = 0; word < kGroupWords; ++word)
            k_.store(unpacked_at(codes, group, kGroupWords, word, column), matrix.codes(strip_, group, word, column));
          for (int run = 0; run < matrix.runs(); ++run) {
            k_.store(unpacked_at(scales, group, matrix.runs(), run, column), matrix.scale(strip_, group, run, column));
            if (matrix.has_least())
              k_.store(unpacked_at(leasts, group, matrix.runs(), run, column),
                       matrix.least(strip_, group, run, column));
          }
        }
      });
    }
  }

  /// Between them, the tiles ask for the next strip.
  void multiply_tile(size_t number, const Size& tile, const Size& tiles) {
    const StripReader& matrix = matrices_[number];
    const UnpackedStrip& strip = unpacked_[number];
    const Size share = ceil_div(groups_, tiles);
    k_.for_each(share, [&](const Size& group) { matrix.prefetch(strip_ + 1, tile * share + group); });
    k_.for_each(kStripWidth / (kTileVectors * lanes_), [&](const Size& half) {
      const Size first = half * kTileVectors * lanes_;
      const Regs zeros(tile_rows_ * kTileVectors, k_.constant(DType::f32, 0, lanes_));
      const Regs sums = k_.fold(groups_, zeros, [&](const Size& group, const Regs& before) {
        const auto reader = [&](Reg array, int each) {
          return [&, array, each](const Size& which, int column) {
            return k_.load(unpacked_at(array, group, each, which, first + column), lanes_);
          };
        };
        const GroupWeights weights{reader(strip.codes, kGroupWords), reader(strip.scales, matrix.runs()),
                                   reader(strip.leasts, matrix.runs())};
        return add_group(matrix, tile * tile_rows_, tile_rows_, group, weights, before);
      });
      for (int index = 0; index < sums.size(); ++index)
        k_.store(sums_at(number, index / kTileVectors, first + index % kTileVectors * lanes_), sums[index]);
    });
  }

  void finish_row(const Size& tile, const Size& row) {
    const Position start = unflatten(whole_row(tile * tile_rows_ + row), row_shape_);
    const Span span = piece_of(columns_, kStripWidth, strip_);
    for_vectors(k_, span, epilogue_lanes(unit_, lanes_), [&](const Lanes& at) {
      Position position = start;
      position.push_back(at.position);
      Supplied supplied;
      for (size_t matrix = 0; matrix < matrices_.size(); ++matrix) {
        const Reg sum = k_.load(sums_at(matrix, row, at.position - span.start), at.count);
        supplied[products_[matrix]] = [sum](const Access&, const Position&) { return sum; };
      }
      store_through_epilogue(k_, unit_, at, position, std::move(supplied));
    });
  }

  Builder k_;
  const Unit& unit_;
  const Graph& graph_;
  const Target& target_;
  int lanes_;
  int tile_rows_;
  std::vector<NodeId> products_;  ///< The anchor, and any that its epilogue joins it with.
  std::vector<StripReader> matrices_;
  Shape row_shape_;
  Size columns_;
  int64_t groups_;

  std::optional<RoundedRows> rounded_;
  std::vector<UnpackedStrip> unpacked_;
  Reg sums_;
  // The part of the product that the code being emitted works on.
  Span rows_;
  Size strip_;
};

}  // namespace

Kernel generate_quantized(const Unit& unit, const Target& target) { return QuantizedGenerator(unit, target).run(); }

}  // namespace tenon::cpu
