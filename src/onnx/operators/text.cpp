#include "onnx/operators/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "ir/strings.h"
#include "onnx/operators/selection.h"
#include "onnx/tensors.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// An operator that only moves elements. It is given numbers in place of the strings, which are then put back.
struct Mover {
  std::string_view name;
  /// The inputs that hold elements, and how many outputs do.
  size_t first_input = 0;
  size_t last_input = 0;
  size_t outputs = 1;
  bool has_all_between = false;
};
constexpr size_t kAll = SIZE_MAX;

constexpr Mover kMovers[] = {
    {"CenterCropPad"},
    {"Compress"},
    {"Concat", 0, kAll, 1, true},
    {"DepthToSpace"},
    {"Expand"},
    {"Flatten"},
    {"Gather"},
    {"GatherElements"},
    {"GatherND"},
    {"OneHot", 2, 2},
    {"Pad", 0, 2},
    {"Reshape"},
    {"ReverseSequence"},
    {"Scatter", 0, 2},
    {"ScatterElements", 0, 2},
    {"ScatterND", 0, 2},
    {"Shape", 0, 0, 0},
    {"Size", 0, 0, 0},
    {"Slice"},
    {"SpaceToDepth"},
    {"Split", 0, 0, kAll},
    {"Squeeze"},
    {"Tile"},
    {"Transpose"},
    {"Trilu"},
    {"Unique"},
    {"Unsqueeze"},
    {"Where", 1, 2},
    {"ai.onnx.ml.ArrayFeatureExtractor"},
};

Value as_matrix(const Text& x) { return reshape(x.bytes, {product(x.shape()), x.width()}); }

Results move_strings(const Mover& mover, const Operator& standard, Call& call) {
  Graph& graph = call.graph();
  if (call.text("reduction", "none") != "none") fail("strings cannot be combined by a reduction");
  // The number 0, with which operators pad, stands for the empty string.
  std::vector<Value> rows = {fill(graph, Scalar::of(DType::u8, 0), {1, 0})};
  Size count = 1;
  Size width = 0;
  for (size_t position = 0; position < call.input_count(); ++position) {
    const bool holds_elements = mover.has_all_between || position == mover.first_input || position == mover.last_input;
    if (!holds_elements || !call.has(position)) continue;
    const Text text = call.strings(position);
    Value own = as_matrix(text);
    Value numbers = iota(graph, {own.size(0)}, 0);
    if (mover.name == "Unique") {
      const Distinct distinct = distinct_rows(own);
      own = take(own, distinct.first, 0);
      numbers = distinct.inverse;
    }
    call.replace(position, reshape(numbers + size_value(graph, count), text.shape()));
    rows.push_back(own);
    count = count + own.size(0);
    width = max(width, text.width());
  }
  for (Value& part : rows) part = with_width({part}, width);
  const Value table = concat(rows, 0);
  Results results = standard.apply(call);
  for (Datum& result : std::span(results).first(std::min(mover.outputs, results.size())))
    result = Text{take(table, std::get<Value>(result), 0)};
  return results;
}

/// As ONNX Runtime writes it.
std::string spell(Scalar value) {
  if (value.dtype == DType::u64) return std::to_string(value.bits);
  if (!is_float(value.dtype)) return std::to_string(value.to_integer());
  const double number = value.to_double();
  if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
  return std::isnan(number) ? "NaN" : fmt::format("{:.8g}", number);
}

Text numbers_as_strings(Value x) {
  constexpr int64_t kLongest = 20;
  if (is_complex(x.dtype())) fail("{} cannot be cast to strings", name_of(x.dtype()));
  if (is_small(x.dtype())) x = cast(x, DType::f32);
  Type type{DType::u8, x.shape()};
  type.shape.emplace_back(kLongest);
  return {interpreted("format_numbers", x, type, [](std::span<const Tensor> operands, const Extents& /*extents*/) {
    std::vector<std::string> strings;
    for (int64_t at = 0; at < operands[0].count(); ++at) strings.push_back(spell(operands[0].at(at)));
    return pack_strings(std::vector<std::string_view>(strings.begin(), strings.end()), operands[0].extents(), kLongest);
  })};
}

template <typename Number>
std::optional<Number> read_whole(std::string_view text) {
  Number number{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  return failure == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

Scalar parse(std::string_view given, DType dtype) {
  std::string_view text = given.substr(0, given.find_last_not_of(' ') + 1);
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  if (text.starts_with('+')) text.remove_prefix(1);
  if (is_integer(dtype)) {
    if (const auto number = read_whole<int64_t>(text)) return Scalar::of_integer(dtype, *number);
    if (const auto number = read_whole<uint64_t>(text); number && dtype == DType::u64) return {dtype, *number};
  }
  const std::optional<double> number = read_whole<double>(text);
  if (!number) fail("the string '{:.40}' is not a number that f64 holds", given);
  return Scalar::of(dtype, *number);
}

/// As `dtype` if that is an integer, and else as f64.
Value strings_as_numbers(const Text& x, DType dtype) {
  if (!is_integer(dtype)) dtype = DType::f64;
  return interpreted("parse_numbers", x.bytes, {dtype, x.shape()},
                     [dtype](std::span<const Tensor> operands, const Extents& extents) {
                       Tensor numbers = Tensor::allocate(dtype, extents);
                       int64_t position = 0;
                       for (const std::string_view text : strings_in(operands[0]))
                         numbers.set(position++, parse(text, dtype));
                       return numbers;
                     });
}

std::optional<Results> convert(const Operator& standard, Call& call) {
  const bool is_like = standard.name() == "CastLike";
  if (is_like ? call.has_strings(1) : call.integer("to") == kStringType) {
    call.ignore({"round_mode", "saturate"});
    return Results{call.has_strings(0) ? call.strings() : numbers_as_strings(call.input())};
  }
  if (call.has_strings(0))
    call.replace(0, strings_as_numbers(call.strings(), is_like ? call.input(1).dtype() : dtype_of(call.integer("to"))));
  return std::nullopt;
}

std::optional<Results> literal(Call& call) {
  const auto text = [&](Tensor bytes) { return Results{Text{constant(call.graph(), std::move(bytes))}}; };
  if (call.has("value_string")) return text(pack_strings(std::vector{call.text("value_string")}, {}));
  if (call.has("value") && call.holds_strings("value")) return text(call.tensor("value"));
  if (!call.has("value_strings")) return std::nullopt;
  const std::vector<std::string_view> strings = call.texts("value_strings");
  return text(pack_strings(strings, {std::ssize(strings)}));
}

}  // namespace

std::optional<Results> apply_to_strings(const Operator& standard, Call& call) {
  const std::string_view name = standard.name();
  if (name == "Constant") return literal(call);
  if (name == "Cast" || name == "CastLike") return convert(standard, call);
  if (!call.has_strings()) return std::nullopt;
  if (name == "Equal") return Results{same_strings(call.strings(0), call.strings(1))};
  const Mover* mover = std::ranges::find(kMovers, name, &Mover::name);
  return mover == std::end(kMovers) ? std::nullopt : std::optional(move_strings(*mover, standard, call));
}

Value with_width(const Text& x, const Size& width) {
  const Shape none(x.bytes.rank(), 0);
  Shape after = none;
  after.back() = width - x.width();
  return pad(x.bytes, none, after, Scalar::of(DType::u8, 0));
}

Value same_strings(const Text& left, const Text& right) {
  const Size width = max(left.width(), right.width());
  return is_equal(reduce(Function::max, with_width(left, width) ^ with_width(right, width), {}), 0);
}

Value interpreted(std::string name, Value x, Type type, decltype(External::compute) compute) {
  return emit({.op = Op::external,
               .type = std::move(type),
               .external = std::make_shared<const External>(External{std::move(name), std::move(compute)})},
              {x});
}

}  // namespace tenon::onnx
