// Exact sums of products of bytes, four to a lane, by the best instructions that a target has.
#pragma once

#include <functional>
#include <vector>

#include "ir/target.h"
#include "kernel/builder.h"

namespace tenon::cpu {

/// What is taken off each unsigned code of `bits` before it is multiplied on this target: 0 or 128.
int code_bias(const Target& target, int bits);
/// An i32 vector of four such codes to a lane, as `ByteSums` takes it.
kernel::Reg biased(kernel::Builder& k, const Target& target, int bits, kernel::Reg codes);

/// A vector of running i32 sums.
class ByteSums {
 public:
  ByteSums(kernel::Builder& k, const Target& target, int bits, kernel::Reg start)
      : k_(&k), target_(&target), bits_(bits), total_(start) {}

  /// Adds to each lane the products of its four biased codes and the four signed bytes of the i32 `word`, none of which
  /// is -128.
  void add(kernel::Reg codes, kernel::Reg word);
  kernel::Reg total();

  /// Has `add_word` add each of `count` words, 4 or 8, to all of `sums`. Where a product takes several instructions
  /// this is a loop, as LLVM would otherwise take the sums one after another, and spill the operands that they share.
  static void add_words(std::vector<ByteSums>& sums, int count, const std::function<void(const Size& word)>& add_word);

 private:
  /// The steps for which sums can stay in 16 bits.
  int most_steps() const;

  kernel::Builder* k_;
  const Target* target_;
  int bits_;
  kernel::Reg total_;
  kernel::Reg pairs_;  ///< Sums in 16 bits that are not in the total yet, and how many steps they hold.
  int steps_ = 0;
};

}  // namespace tenon::cpu
