#include "backend/cpu/saturation.h"

#include "kernel/vectors.h"

namespace tenon::cpu {

using namespace kernel;

Reg has_large_pair(Builder& k, DType element, const Size& runs, const Size& run_length,
                   const std::function<Reg(const Size& run)>& run_address, int lanes) {
  const auto word = [&](uint32_t bits) { return k.constant(Scalar{DType::i32, bits}, lanes); };
  const Reg ones = word(0x01010101);
  // A pair that is small enough leaves the upper byte of its sum clear.
  const auto pair_sums = [&](Reg words) {
    return element == DType::u8 ? k.dot(Dot::pairs, word(0), words, ones)
                                : k.dot(Dot::pairs, word(0x00800080), ones, words);
  };
  const Regs bits = k.fold(runs, {word(0)}, [&](const Size& run, const Regs& before) {
    const Reg start = run_address(run);
    return fold_vectors(k, {run_length}, lanes, before, [&](const Lanes& at, const Regs& so_far) {
      const Reg words = k.load(k.advance(start, at.position), lanes, {.mask = at.mask});
      return Regs{k.apply(Function::bit_or, {so_far[0], pair_sums(words)})};
    });
  });
  const Reg is_clear = k.apply(Function::equal, {k.apply(Function::bit_and, {bits[0], word(0xff00ff00)}), word(0)});
  return k.convert(Function::cast, k.any(k.apply(Function::bit_not, {is_clear})), DType::i64);
}

}  // namespace tenon::cpu
