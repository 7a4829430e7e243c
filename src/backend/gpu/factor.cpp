#include "backend/gpu/factor.h"

#include "ops/linear.h"

namespace tenon::gpu {
namespace {

using F = Function;

/// The steps of the factor's depth in a run.
int run_length(const Factor& factor, bool in_halves) {
  return (in_halves ? 2 * kRunWords : kRunWords) / word_length(factor.packed);
}

}  // namespace

Factor factor_of(Workgroup& k, const Unit& unit, NodeId id, const Position& batch, int depth_axis) {
  const Shape& shape = unit.graph[id].shape();
  const int rank = static_cast<int>(shape.size());
  const int line_axis = 2 * rank - 3 - depth_axis;
  const auto read = [&k, id, batch, depth_axis, line_axis](const Lanes& at, const Size& line, const Size& step) {
    Position position = batch;
    position.resize(batch.size() + 2);
    position[line_axis] = line;
    position[depth_axis] = step;
    const Reg x = Body(k, k.graph(), at).evaluate(id, position);
    // A half that was only widened is multiplied as it is.
    const bool is_cast = k[x].opcode == kernel::Opcode::apply && k[x].function == F::cast;
    return is_cast && k.type(x).element == DType::f32 && is_half(k.type(k[x].operands[0]).element) ? k[x].operands[0]
                                                                                                   : x;
  };
  return {shape[line_axis], shape[depth_axis], read,
          gathers_along(unit, id, depth_axis) <= gathers_along(unit, id, line_axis)};
}

Reg read_runs(Workgroup& k, const Factor& factor, DType element, const Size& first, int count, const Size& run) {
  const int length = run_length(factor, is_half(element));
  const Size start = run * length;
  Regs runs;
  for (int number = 0; number < (factor.runs_along_depth ? count : length); ++number) {
    if (factor.runs_along_depth) {
      const Size line = k.place(first + number, factor.lines).at.position;
      runs.push_back(
          k.read_run(start, length, factor.depth, [&](const Lanes& at) { return factor.read(at, line, at.position); }));
    } else {
      const Size depth = k.place(start + number, factor.depth).at.position;
      runs.push_back(
          k.read_run(first, count, factor.lines, [&](const Lanes& at) { return factor.read(at, at.position, depth); }));
    }
  }
  Reg block = k.join(runs);
  if (!factor.runs_along_depth)
    block = k.rearrange(block, count * length, [&](int lane) { return lane % length * count + lane / length; });

  const bool is_ragged = mod(factor.depth, length) != 0;
  if (is_ragged) {
    const Reg left = k.convert(F::cast, k.value(max(min(factor.depth - start, length), 0)), DType::i32);
    const Reg exists = k.apply(F::less, {k.lane_numbers(DType::i32, length), left});
    block = k.choose(k.rearrange(exists, count * length, [&](int lane) { return lane % length; }), block,
                     {k.type(block).element});
  }
  if (is_half(factor.packed)) {
    block = k.convert(F::bitcast, block, DType::u32);
  } else {
    block = as_words(k, factor.packed == DType::f32 ? block : unpacked(k, block, factor.packed), element);
  }
  return is_ragged ? block : k.choose(k.is_below(start, factor.depth), block, {k.type(block).element});
}

std::optional<Reg> locate_run(Workgroup& k, const Factor& factor, DType element, const Size& line, const Size& run) {
  const int length = run_length(factor, true);
  if (!factor.runs_along_depth || mod(factor.depth, length) != 0) return std::nullopt;
  const Lanes at = k.place(run, factor.depth, length).at;
  const kernel::Instruction& source = k[factor.read(at, k.place(line, factor.lines).at.position, at.position)];
  const bool is_plain = source.opcode == kernel::Opcode::load && source.type.lanes == length &&
                        !source.operands[1].valid() && !source.operands[2].valid();
  if (!is_plain || (source.type.element != element && factor.packed != element)) return std::nullopt;
  return source.operands[0];
}

Reg has_run(Workgroup& k, const Factor& factor, const Size& run) {
  return k.is_below(run * run_length(factor, true), factor.depth);
}

Reg as_words(Workgroup& k, Reg elements, DType element) {
  elements = k.convert(F::cast, elements, element);
  if (!is_half(element)) return elements;
  const Reg bits = k.convert(F::cast, k.convert(F::bitcast, elements, DType::u16), DType::u32);
  const auto half = [&](int part) {
    return k.rearrange(bits, k.type(bits).lanes / 2, [&](int word) { return 2 * word + part; });
  };
  return k.apply(F::bit_or, {half(0), k.apply(F::shift_left, {half(1), k.constant(DType::u32, 16)})});
}

Reg unpacked(Workgroup& k, Reg words, DType element) {
  const int length = word_length(element);
  const int lanes = k.type(words).lanes;
  const DType bits = length == 2 ? DType::u16 : DType::u8;
  Regs parts;
  for (int part = 0; part < length; ++part) {
    const Reg low = k.apply(F::shift_right, {words, k.constant(k.type(words).element, 8 * size_of(bits) * part)});
    parts.push_back(k.convert(F::bitcast, k.convert(F::cast, low, bits), element));
  }
  return k.rearrange(k.join(parts), lanes * length, [&](int lane) { return lane % length * lanes + lane / length; });
}

}  // namespace tenon::gpu
