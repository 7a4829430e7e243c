// Spectra of signals.
#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/elementwise.h"
#include "ops/fourier.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// The first input, whose last axis says whether it is real or complex and so must be known.
Value signal_of(Call& call) {
  const Value x = widen(call.floats());
  const int64_t parts = call.fixed(x.size(-1), "last size");
  return slice(x, -1, {.count = parts});
}

Value transform(Call& call) {
  const Value x = signal_of(call);
  int64_t stated = call.opset() < 20 ? call.integer("axis", 1) : -2;
  if (call.opset() >= 20 && call.has(2)) stated = call.constants(call.single(2), "axis")[0];
  const int axis = resolve_axis(stated, x.rank());
  if (axis == x.rank() - 1) fail("its axis cannot be the last, which holds the parts of each number");
  Fourier fourier{x.size(axis), call.flag("inverse"), call.flag("onesided")};
  if (fourier.inverse && fourier.one_sided) fourier.length = 2 * (x.size(axis) - 1);
  if (call.has(1)) fourier.length = call.counts(call.single(1), "length")[0];
  return cast(move_axis(fourier_transform(move_axis(x, axis, -2), fourier), -2, axis), call.input().dtype());
}

Value short_time_transform(Call& call) {
  Value x = call.input().rank() == 2 ? unsqueeze(widen(call.floats()), -1) : signal_of(call);
  if (x.rank() != 3) fail("its signal must be [batch, length, 1 or 2], but is {}", to_string(x.type()));
  const int64_t step = call.constants(call.single(1), "frame step")[0];
  // A model has few frame lengths, and a fixed one is several times as fast.
  Size length = x.size(1);
  if (call.has(3)) {
    length = call.constants(call.single(3), "frame length")[0];
  } else if (call.has(2)) {
    length = call.fixed(call.input(2).size(0), "window's length");
  }
  x = window(x, 1, {length, step});
  if (call.has(2)) {
    const Value weights = with_size(call.input(2), 0, length, "its window has {0} samples, but a frame has {1}");
    x = reshape(
        merge_axes(x, 2, 4) * merge_axes(broadcast_to(reshape(widen(weights), {length, 1}), {length, x.size(3)}), 0, 2),
        x.shape());
  }
  return cast(fourier_transform(x, {length, false, call.flag("onesided", true)}), call.input().dtype());
}

Value mel_weights(Call& call) {
  Graph& graph = call.graph();
  const Size bands = call.counts(call.single(0), "number of bands")[0];
  const Size length = call.counts(call.single(1), "length")[0];
  graph.require({0, Relation::at_most, min(bands, length), "its sizes cannot be {1}"});
  const auto number = [&](size_t position) { return cast(call.single(position), DType::f64); };
  // The mel scale is this logarithm times a constant, which cancels.
  const Value lowest = log(1 + number(3) / 700);
  const Value step = (log(1 + number(4) / 700) - lowest) / (number(0) + 2);
  const Value hertz = 700 * (exp(cast(iota(graph, {bands + 2}, 0), DType::f64) * step + lowest) - 1);
  const Value edges = floor((number(1) + 1) * hertz / number(2));
  const auto edge = [&](int64_t which) { return slice(edges, 0, {which, bands}); };
  const Value bin = cast(iota(graph, {floor_div(length, 2) + 1, 1}, 0), DType::f64);
  const Value rising = (bin - edge(0)) / maximum(edge(1) - edge(0), 1);
  const Value falling = (edge(2) - bin) / maximum(edge(2) - edge(1), 1);
  const Value weights = where(is_equal(bin, edge(1)), 1, maximum(where(bin < edge(1), rising, falling), 0));
  return cast(weights, dtype_of(call.integer("output_datatype", 1)));
}

constexpr Operator kOperators[] = {
    {"DFT", transform},
    {"MelWeightMatrix", mel_weights},
    {"STFT", short_time_transform},
};

}  // namespace

std::span<const Operator> signal_operators() { return kOperators; }

}  // namespace tenon::onnx
