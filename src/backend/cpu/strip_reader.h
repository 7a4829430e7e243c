// Reading a quantised matrix in strips: codes unpacked in registers, and scales as f32.
#pragma once

#include "ir/target.h"
#include "kernel/builder.h"
#include "ops/strips.h"

namespace tenon::cpu {

/// The words, of four codes each, in a group.
constexpr int kGroupWords = kGroupSize / 4;
/// The bytes that one prefetch brings.
constexpr int64_t kLineBytes = 64;

/// The bytes in one strip of a matrix's plane or factor.
int64_t strip_bytes_of(const Node& part);

/// The matrix of one `quantized_contract`. Each function gives a vector of a strip's columns from `column` on.
class StripReader {
 public:
  StripReader(kernel::Builder& k, const Graph& graph, const Node& node, const Target& target);

  int bits() const { return format_.bits; }
  /// What is to be taken off each code that `codes` gives.
  int zero() const;
  /// The runs of a group that each have one scale: 1 or 2.
  int runs() const { return runs_; }
  bool has_least() const { return !least_.empty(); }

  /// Word number `word` of a group, as `ByteSums` takes it.
  kernel::Reg codes(const Size& strip, const Size& group, int word, int column) const;
  kernel::Reg scale(const Size& strip, const Size& group, const Size& run, int column) const;
  kernel::Reg least(const Size& strip, const Size& group, const Size& run, int column) const;

  /// Asks for one of `pieces` of the memory of a group, which may lie past the strip's end, in a later strip. A long
  /// burst of requests stalls the arithmetic behind it, so a loop spreads the pieces between its steps.
  void prefetch(const Size& strip, const Size& group, int piece = 0, int pieces = 1) const;

 private:
  kernel::Reg product_of(const std::vector<const Node*>& factors, const Size& strip, const Size& group, const Size& run,
                         int column) const;

  kernel::Builder& k_;
  const Target& target_;
  StripFormat format_;
  int64_t groups_;
  int runs_ = 1;
  std::vector<const Node*> planes_;
  std::vector<const Node*> scale_;
  std::vector<const Node*> least_;
};

}  // namespace tenon::cpu
