// Norms, attention, losses and gradients.
#include "ops/neural.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "autodiff/gradient.h"
#include "lang/builtins/operands.h"
#include "lang/rehearsal.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon::lang {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Value float_tensor(const Call& call, std::string_view slot, int least_rank) {
  const Value x = call.tensor(slot);
  if (is_float(x.dtype()) && x.rank() >= least_rank) return x;
  throw call.mismatch(slot, least_rank == 0 ? "floats" : "floats with at least " + counted_axes(least_rank));
}

template <Value (*kFunction)(Value, int64_t)>
Object along_axis(const Call& call) {
  return kFunction(float_tensor(call, "x", 1), call.integer("axis", -1));
}

/// `norm` over the axes that the weight has, or else over the last, then the weight and the bias.
Object normalise(const Call& call, Value (*norm)(Value, double), double epsilon) {
  const Value x = float_tensor(call, "x", 1);
  if (call["weight"].is<List>())
    throw call.mismatch("weight", "a tensor").detail("the weight's shape says which axes to normalise");
  const int axes = call.has("weight") ? std::clamp(tensor_like(call, "weight", x).rank(), 1, x.rank()) : 1;
  Value y = reshape(norm(merge_axes(widen(x), x.rank() - axes, x.rank()), call.number("eps", epsilon)), x.shape());
  if (call.has("weight")) y = y * widen(align_to(call, tensor_like(call, "weight", x), x.shape(), "the weight"));
  if (call.has("bias")) y = y + widen(align_to(call, tensor_like(call, "bias", x), x.shape(), "the bias"));
  return cast(y, x.dtype());
}

Object root_mean_square_norm(const Call& call) {
  const bool is_double = call.tensor("x").dtype() == DType::f64;
  return normalise(call, rms_norm,
                   is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon());
}

/// Moves the running statistics towards those of the batch `x`, whose variance is taken without bias.
void track_statistics(Rehearsal& rehearsal, Value x, const Along& along, const ChannelStatistics& running,
                      double momentum) {
  Size count = 1;
  for (const int64_t axis : along.axes) count = count * x.size(axis);
  const auto number = [&](const Size& size) { return cast(size_value(*x.graph, size), x.dtype()); };
  const auto track = [&](Value parameter, Value measured) {
    Value& now = rehearsal.statistics.try_emplace(parameter.id, widen(parameter)).first->second;
    now = (1 - momentum) * now + momentum * reshape(measured, now.shape());
  };
  const Value centre = mean(x, along);
  const Value centred = x - centre;
  track(running.mean, centre);
  track(running.variance, mean(centred * centred, along) * (number(count) / number(max(count - 1, 1))));
}

Object channel_norm(const Call& call) {
  const Value x = float_tensor(call, "x", 2);
  const auto vector = [&](std::string_view slot, double fallback) {
    return call.has(slot) ? tensor_like(call, slot, x)
                          : fill(call.graph(), Scalar::of(x.dtype(), fallback), {x.size(1)});
  };
  const ChannelStatistics statistics{tensor_like(call, "running_mean", x), tensor_like(call, "running_var", x),
                                     vector("weight", 1), vector("bias", 0)};
  const double epsilon = call.number("eps", 1e-5);
  const double momentum = call.number("momentum", 0.1);
  if (!(momentum >= 0 && momentum <= 1)) throw call.mismatch("momentum", "a number from 0 to 1");
  const Value settled = batch_norm(x, statistics, epsilon);
  Rehearsal* rehearsal = call.builder.rehearsal;
  if (!call.flag("training", true) || rehearsal == nullptr ||
      !rehearsal->parameter_nodes.contains(statistics.mean.id) ||
      !rehearsal->parameter_nodes.contains(statistics.variance.id))
    return settled;
  if (call.builder.is_conditional()) fail("a batch norm in a branch which a run chooses needs 'training = false'");
  Along along{all_axes(x), true};
  along.axes.erase(along.axes.begin() + 1);
  track_statistics(*rehearsal, widen(x), along, statistics, momentum);
  if (!rehearsal->key) return settled;
  return standardize(x, per_channel(statistics.gain, x), along.axes, epsilon) + per_channel(statistics.bias, x);
}

/// Scores that are scaled, then masked by the call's mask and by causality.
Scoring scoring_of(const Call& call, Value q, const Shape& scores, double scale) {
  auto formula = std::make_shared<Graph>();
  Scoring scoring{formula};
  const auto extra = [&](Value tensor) {
    scoring.extras.push_back(tensor);
    return input(*formula, "", {tensor.dtype()});
  };
  Value score = input(*formula, "", {is_half(q.dtype()) ? DType::f32 : q.dtype()}) * scale;
  if (call.has("mask")) {
    const Value mask = align_to(call, call.tensor("mask"), scores, "the mask");
    if (mask.dtype() != DType::boolean && mask.dtype() != q.dtype()) {
      throw call.mismatch("mask", fmt::format("bool or {}", name_of(q.dtype())));
    }
    score = mask.dtype() == DType::boolean ? where(extra(mask), score, kHidden) : score + extra(widen(mask));
    scoring.nan_as_zero = true;
  }
  if (call.flag("causal")) {
    const Shape matrix(scores.end() - 2, scores.end());
    const Value query = extra(iota(call.graph(), matrix, 0));
    score = where(extra(iota(call.graph(), matrix, 1)) <= query, score, kHidden);
  }
  formula->add_output("", score.id);
  return scoring;
}

Object attend(const Call& call) {
  Value operands[] = {float_tensor(call, "q", 2), float_tensor(call, "k", 2), float_tensor(call, "v", 2)};
  common_dtype(call, call.given({"q", "k", "v"}), Promotion::none);
  auto& [q, k, v] = operands;
  for (Value& shared : std::span(operands).subspan(1)) {
    const bool is_grouped =
        q.rank() >= 4 && shared.rank() >= 4 && q.size(-3).constant() > 1 && shared.size(-3).constant() > 1;
    if (is_grouped) shared = repeat_heads(shared, q.size(-3));
  }
  align_shapes(call, operands, 2);
  Shape scores;
  for (const Value& operand : operands)
    scores = broadcast_shapes(call.graph(), scores, {operand.shape().begin(), operand.shape().end() - 2});
  scores.insert(scores.end(), {q.size(-2), k.size(-2)});
  const std::optional<int64_t> features = q.size(-1).constant();
  if (!features && !call.has("scale"))
    q = q * cast(1 / sqrt(cast(size_value(call.graph(), q.size(-1)), DType::f64)), q.dtype());
  const double scale = call.number("scale", 1 / std::sqrt(static_cast<double>(features.value_or(1))));
  return attention(q, k, v, scoring_of(call, q, scores, scale));
}

Object rope(const Call& call) {
  Graph& graph = call.graph();
  const Value given = float_tensor(call, "x", 2);
  const Value x = widen(given);
  graph.require({mod(x.size(-1), 2), Relation::equal, 0, "rope needs an even number of features"});
  Value positions = call.has("positions") ? call.tensor("positions") : size_value(graph, 0);
  if (positions.rank() == 0) positions = cast(iota(graph, {x.size(-2)}, 0), positions.dtype()) + positions;
  positions = align_to(call, positions, {x.shape().begin(), x.shape().end() - 1}, "the positions");
  const Size pairs = floor_div(x.size(-1), 2);
  const Value fractions = cast(iota(graph, {pairs}, 0), x.dtype()) / cast(size_value(graph, pairs), x.dtype());
  const Value angles = unsqueeze(cast(positions, x.dtype()), -1) * (1 / pow(call.number("base", 10000), fractions));
  const Value cosine = cos(angles);
  const Pairing pairing = call.flag("interleaved") ? Pairing::interleaved : Pairing::halves;
  return cast(with_size(rotate_pairs(x, cosine, sin(angles), pairing), -1, x.size(-1), "{0} is not {1}"),
              given.dtype());
}

Object rotate(const Call& call) {
  const Value x = float_tensor(call, "x", 1);
  call.graph().require({mod(x.size(-1), 2), Relation::equal, 0, "rotate needs an even number of features"});
  Shape pairs = x.shape();
  pairs.back() = floor_div(x.size(-1), 2);
  const auto table = [&](std::string_view slot) {
    const Value given = align_to(call, tensor_like(call, slot, x), pairs, "the table");
    return given.rank() > 0 && given.size(-1) == pairs.back() ? given : broadcast_to(given, pairs);
  };
  const Value cosine = table("cosine");
  const Pairing pairing = call.flag("interleaved") ? Pairing::interleaved : Pairing::halves;
  return with_size(rotate_pairs(x, cosine, table("sine"), pairing), -1, x.size(-1), "{0} is not {1}");
}

Object dropout(const Call& call) {
  const double rate = call.number("p", 0.5);
  if (!(rate >= 0 && rate <= 1)) throw call.mismatch("p", "a probability");
  const Value x = float_tensor(call, "x", 0);
  Rehearsal* rehearsal = call.builder.rehearsal;
  if (rehearsal == nullptr || !rehearsal->key) return x;
  rehearsal->key->stream = hash_combine(rehearsal->key->stream, 1);
  return tenon::dropout(x, rate, *rehearsal->key);
}

Reduction reduction_of(const Call& call) {
  const std::string_view name = call.choice("reduction", {"mean", "sum", "none"});
  return name == "mean" ? Reduction::mean : name == "sum" ? Reduction::sum : Reduction::none;
}

Value reduced(const Call& call, Value losses) {
  const Reduction reduction = reduction_of(call);
  if (reduction == Reduction::none) return losses;
  return (reduction == Reduction::mean ? mean : sum)(losses, {all_axes(losses)});
}

/// The target, which must have exactly `shape`.
Value target_of(const Call& call, const Shape& shape) {
  Value target = call.tensor("target");
  const std::string refusal = fmt::format("{} needs a target of the shape {}", call.name(), to_string(shape));
  if (target.rank() != shape.size()) throw Error(refusal);
  for (int axis = 0; axis < target.rank(); ++axis)
    target = call.builder.fit(target, axis, shape[axis], refusal + ", but {0} is not {1}");
  return target;
}

int class_axis(const Call& call, int rank) { return resolve_axis(call.integer("axis", rank > 1 ? 1 : 0), rank); }

Object cross_entropy(const Call& call) {
  const Value logits = float_tensor(call, "logits", 1);
  const int axis = class_axis(call, logits.rank());
  const Value scores = log_softmax(widen(logits), axis);
  if (is_float(call.tensor("target").dtype())) {
    const Value shares = cast(target_of(call, logits.shape()), scores.dtype());
    return cast(reduced(call, -sum(scores * shares, {{axis}})), logits.dtype());
  }
  Shape samples = logits.shape();
  samples.erase(samples.begin() + axis);
  const int64_t ignored = call.integer("ignore_index", -100);
  const Value given = cast(target_of(call, samples), DType::i64);
  note_classes(call.builder, {given, logits.size(axis), ignored, logits, axis});
  const Value is_class = (given >= 0) | is_equal(given, size_value(call.graph(), ignored));
  const Value classes = unsqueeze(checked(given, is_class, "a class cannot be negative"), 0);
  const Value loss =
      likelihood_loss(unsqueeze(move_axis(scores, axis, 0), 0), classes, {{}, ignored, reduction_of(call)});
  return cast(loss.rank() > 0 ? squeeze(loss, 0) : loss, logits.dtype());
}

Type classes_for(const Call& call) {
  Shape shape = float_tensor(call, "logits", 1).shape();
  shape.erase(shape.begin() + class_axis(call, static_cast<int>(shape.size())));
  return {DType::i64, shape};
}

Object mse_loss(const Call& call) {
  const Value x = float_tensor(call, "x", 0);
  tensor_like(call, "target", x);
  const Value error = widen(x) - widen(target_of(call, x.shape()));
  return cast(reduced(call, error * error), x.dtype());
}

Object gradient(const Call& call) {
  const Value y = float_tensor(call, "y", 0);
  if (y.rank() != 0) throw call.mismatch("y", "a scalar").detail("sum(y) is one");
  Values xs;
  for (const Argument& item : call.items("x")) {
    const Value* x = item.value.get<Value>();
    if (x == nullptr || !is_float(x->dtype())) throw call.mismatch(item, "tensors of floats");
    xs.push_back(*x);
  }
  if (xs.empty()) throw call.mismatch("x", "at least one tensor");
  call.builder.spell_out_origins();
  const Values slopes = gradients(y, xs);
  call.builder.forget_requirements();
  if (slopes.size() == 1 && !call["x"].is<List>()) return slopes[0];
  return List(std::vector<Object>(slopes.begin(), slopes.end()));
}

}  // namespace

std::vector<Builtin> neural_builtins() {
  return {
      {"softmax", "x axis?", along_axis<softmax>},
      {"log_softmax", "x axis?", along_axis<log_softmax>},
      {"layer_norm", "x weight? bias? eps?", [](const Call& call) { return normalise(call, layer_norm, 1e-5); }},
      {"rms_norm", "x weight? eps?", root_mean_square_norm},
      {"batch_norm", "x running_mean running_var weight? bias? eps? momentum? training?", channel_norm},
      {"attention", "q k v mask? causal? scale?", attend},
      {"rope", "x positions? base? interleaved?", rope},
      {"rotate", "x cosine sine interleaved?", rotate},
      {"dropout", "x p?", dropout, kRandom},
      {"cross_entropy", "logits target axis? ignore_index? reduction?", cross_entropy, 0, classes_for},
      {"mse_loss", "x target reduction?", mse_loss, 0, same_type},
      {"grad", "y x...", gradient},
  };
}

}  // namespace tenon::lang
