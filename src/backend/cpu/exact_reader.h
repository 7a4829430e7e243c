// Reading the weights of an exact product from their strips, each as the f32 that it stands for.
#pragma once

#include "backend/cpu/strip_reader.h"

namespace tenon::cpu {

/// The steps of depth in half a group, along which no factor changes.
constexpr int kRunSteps = kGroupSize / 2;

/// A run of one strip's depth.
struct RunPlace {
  Size strip;
  Size group;
  Size run;  ///< 0 or 1.
};

/// One of some equal pieces of work.
struct Share {
  Size number = 0;
  Size count = 1;
};

/// The matrix of one `quantized_contract` whose format is exact.
class ExactReader {
 public:
  ExactReader(kernel::Builder& k, const Graph& graph, const Node& node, const Target& target);

  int bits() const { return format_.bits; }
  /// Whether the strips hold the weights themselves, as f32.
  bool is_plain() const { return codes_.type.dtype == DType::f32 && format_.scale_factors == 0; }
  /// Where a float lies in the strips.
  kernel::Reg float_address(const RunPlace& place, int step, const Size& column) const;
  /// A vector of weights from `column` on, at one step of a run.
  kernel::Reg weights(const RunPlace& place, int step, int column) const;

  /// Asks for the share of a run's memory that goes with one step. The group may lie past its strip's end.
  void prefetch_step(const RunPlace& place, int step) const;
  /// Asks for a share of the memory of a group, in a strip and in the next.
  void prefetch_pair(const Size& strip, const Size& group, const Share& share) const;

 private:
  kernel::Reg floats(const RunPlace& place, int step, int column) const;
  /// Integer codes less their zeros.
  kernel::Reg levels(const RunPlace& place, int step, int column) const;

  kernel::Builder& k_;
  StripReader strips_;
  StripFormat format_;
  std::vector<const Node*> parts_;
  const Node& codes_;
  int lanes_;
  int64_t groups_;
  bool has_whole_zeros_;
};

}  // namespace tenon::cpu
