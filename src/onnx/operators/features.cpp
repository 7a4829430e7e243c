// The numeric operators of the domain ai.onnx.ml that prepare features, and its linear models.
#include <cmath>
#include <vector>

#include "ir/strings.h"
#include "onnx/operators.h"
#include "onnx/operators/lookup.h"
#include "onnx/operators/scores.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/known.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// The first input as f32, unless it is f64.
Value features(Call& call) {
  return call.input().dtype() == DType::f64 ? call.input() : cast(call.input(), DType::f32);
}

Value select_features(Call& call) {
  const Value indices = call.input(1);
  return take(as_rows(call.input()), merge_axes(indices, 0, indices.rank()), -1);
}

Value binarize(Call& call) { return cast(features(call) > call.real("threshold", 0), call.input().dtype()); }

Value rescale(Call& call) {
  const Value x = features(call);
  const auto each = [&](std::string_view name) {
    return broadcast_to(cast(reals_value(call, name), x.dtype()), x.shape());
  };
  return cast((x - each("offset")) * each("scale"), DType::f32);
}

Value normalize(Call& call) {
  const Value x = cast(call.input(), DType::f32);
  const std::string_view norm = call.choice("norm", {"MAX", "L1", "L2"});
  const Along row{.keep = true};
  const Value length = norm == "MAX"  ? reduce(Function::max, x, row)
                       : norm == "L1" ? sum(abs(x), row)
                                      : sqrt(sum(x * x, row));
  return where(is_equal(length, 0), x, x / length);
}

Value impute(Call& call) {
  const Value x = call.input();
  const double real = call.real("replaced_value_float", 0);
  const int64_t integer = call.integer("replaced_value_int64", 0);
  const auto replacing = [&](Value found, Value values) {
    return where(found, broadcast_to(cast(values, x.dtype()), x.shape()), x);
  };
  if (is_float(x.dtype()))
    return replacing(std::isnan(real) ? is_nan(x) : is_equal(x, real), reals_value(call, "imputed_value_floats"));
  return replacing(is_equal(cast(x, DType::i64), size_value(call.graph(), integer)),
                   sizes_value(call.graph(), shape_of(call.integers("imputed_value_int64s"))));
}

/// Whether each element of the input is each category, along a new last axis.
Value in_categories(Call& call) {
  if (call.has_strings(0)) {
    const std::vector<std::string_view> categories = call.texts("cats_strings");
    return is_equal(unsqueeze(find_strings(categories, call.strings()), -1),
                    iota(call.graph(), {std::ssize(categories)}, 0));
  }
  const Value categories = sizes_value(call.graph(), shape_of(call.integers("cats_int64s")));
  return is_equal(unsqueeze(cast(call.input(), DType::i64), -1), categories);
}

Value encode_one_hot(Call& call) {
  const Value found = in_categories(call);
  const Value y = cast(found, DType::f32);
  return call.flag("zeros", true)
             ? y
             : checked(y, reduce(Function::max, found, {.keep = true}), "a value is in no category");
}

Value join_features(Call& call) {
  const Integers widths = call.integers("inputdimensions");
  std::vector<Value> parts = call.inputs();
  if (widths.size() != parts.size()) fail("it has {} inputdimensions for {} inputs", widths.size(), parts.size());
  for (size_t position = 0; position < parts.size(); ++position) {
    const Value rows = cast(as_rows(parts[position]), DType::f32);
    const Value matrix = merge_axes(rows, 1, rows.rank());
    parts[position] = pad(matrix, {0, 0}, {0, widths[position] - matrix.size(1)}, Scalar::of(DType::f32, 0));
  }
  return concat(parts, 1);
}

/// `count` scores for each row of the input.
Value linear_scores(Call& call, int64_t count) {
  const Value x = cast(as_rows(call.input()), DType::f32);
  const Value y = matmul(x, transpose(reshape(reals_value(call, "coefficients"), {count, x.size(-1)})));
  return call.has("intercepts") ? y + broadcast_to(reals_value(call, "intercepts"), y.shape()) : y;
}

Value regress(Call& call) {
  return transform_scores(linear_scores(call, call.integer("targets", 1)), call.text("post_transform", "NONE"));
}

/// A vector of i64, or the bytes of a vector of strings.
Value class_labels(Call& call) {
  if (!call.has("classlabels_strings")) return sizes_value(call.graph(), shape_of(call.integers("classlabels_ints")));
  const std::vector<std::string_view> names = call.texts("classlabels_strings");
  return constant(call.graph(), pack_strings(names, {std::ssize(names)}));
}

Results classify(Call& call) {
  call.ignore({"multi_class"});
  const Value labels = class_labels(call);
  const int64_t classes = call.fixed(labels.size(0), "the number of classes");
  // ONNX Runtime and ONNX's reference disagree on what a single row of coefficients means.
  if (classes < 2 || (call.has("intercepts") && call.reals("intercepts").size() == 1))
    fail("a single score is not supported; it needs coefficients for each of two classes or more");
  const Value scores = linear_scores(call, classes);
  const Value best = take(labels, arg_extreme(scores, {}), 0);
  return {call.has("classlabels_strings") ? Datum(Text{best}) : best,
          transform_scores(scores, call.text("post_transform", "NONE"))};
}

constexpr Operator kOperators[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", select_features},
    {"ai.onnx.ml.Binarizer", binarize},
    {"ai.onnx.ml.FeatureVectorizer", join_features},
    {"ai.onnx.ml.Imputer", impute},
    {"ai.onnx.ml.LinearClassifier", classify},
    {"ai.onnx.ml.LinearRegressor", regress},
    {"ai.onnx.ml.Normalizer", normalize},
    {"ai.onnx.ml.OneHotEncoder", encode_one_hot},
    {"ai.onnx.ml.Scaler", rescale},
};

}  // namespace

std::span<const Operator> feature_operators() { return kOperators; }

}  // namespace tenon::onnx
