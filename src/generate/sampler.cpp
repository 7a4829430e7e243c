#include "generate/sampler.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/neural.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon {
namespace {

/// The passes over a whole vocabulary are compiled, which makes them cheap and gives them the same bits everywhere.
Model over_logits(Value (*formula)(Value logits)) {
  Graph graph;
  graph.add_output("result", formula(input(graph, "logits", {DType::f32, {Size::symbol("Vocabulary")}})).id);
  return {std::move(graph), {.threads = 1}};
}

Value position_of_greatest(Value logits) { return arg_extreme(logits, {}); }

Value chances_of(Value logits) {
  const Value sharpness = input(*logits.graph, "sharpness", {DType::f32});
  return softmax((logits - reduce(Function::max, logits, {.keep = true})) * sharpness, 0);
}

constexpr auto kIsLikelier = [](const auto& left, const auto& right) {
  return left.chance > right.chance || (left.chance == right.chance && left.token < right.token);
};

template <typename Candidates>
double total_of(const Candidates& candidates) {
  double total = 0;
  for (const auto& candidate : candidates) total += candidate.chance;
  return total;
}

}  // namespace

Sampler::Sampler() : greatest_(over_logits(position_of_greatest)) {}

void Sampler::start(const Sampling& sampling) {
  const auto& [temperature, top_k, top_p, seed] = sampling;
  if (!(temperature >= 0 && std::isfinite(temperature))) fail("temperature must be 0 or more, but is {}", temperature);
  if (top_k < 0) fail("top_k must be 0 or more, but is {}", top_k);
  if (!(top_p > 0 && top_p <= 1)) fail("top_p must be above 0 and at most 1, but is {}", top_p);
  if (temperature > 0 && !softmax_) softmax_.emplace(over_logits(chances_of));
  sampling_ = sampling;
  random_.seed(seed);
}

void Sampler::keep_likeliest(std::span<const float> chances) {
  float least = 0;
  for (int32_t token = 0; token < std::ssize(chances); ++token) {
    if (chances[token] <= least) continue;
    candidates_.push_back({chances[token], token});
    std::ranges::push_heap(candidates_, kIsLikelier);
    if (std::ssize(candidates_) <= sampling_.top_k) continue;
    std::ranges::pop_heap(candidates_, kIsLikelier);
    candidates_.pop_back();
    least = candidates_.front().chance;
  }
}

/// A nucleus is mostly small, so candidates are sorted only as far as it reaches.
void Sampler::keep_nucleus(double total) {
  double missing = sampling_.top_p * total;
  auto next = candidates_.begin();
  for (auto sorted = next; next != candidates_.end() && missing > 0; ++next) {
    if (next == sorted) {
      sorted += std::min(candidates_.end() - next, 32 + 4 * (next - candidates_.begin()));
      std::partial_sort(next, sorted, candidates_.end(), kIsLikelier);
    }
    missing -= next->chance;
  }
  candidates_.erase(next, candidates_.end());
}

int64_t Sampler::choose(const Tensor& logits) {
  const std::array<NamedTensor, 2> feeds = {{
      {"logits", logits},
      {"sharpness",
       Tensor::filled(Scalar::of(DType::f32, std::clamp<double>(1 / sampling_.temperature, FLT_MIN, FLT_MAX)))},
  }};
  const int64_t best = greatest_.run(std::span(feeds).first(1))[0].at(0).to_integer();
  if (!std::isfinite(logits.at(best).to_double())) fail("the model gave a logit of {}", to_string(logits.at(best)));
  if (sampling_.temperature == 0 || !softmax_) return best;

  const Tensor result = softmax_->run(feeds)[0];
  const std::span chances(reinterpret_cast<const float*>(result.data()), result.count());
  const bool is_cut = sampling_.top_k > 0 && sampling_.top_k < result.count();
  candidates_.clear();
  if (is_cut) {
    keep_likeliest(chances);
    std::ranges::sort(candidates_, kIsLikelier);
  } else {
    // All tokens that are less likely than this cannot together make up what the nucleus leaves out.
    const auto least = static_cast<float>((1 - sampling_.top_p) / (2.0 * result.count()));
    for (int32_t token = 0; token < result.count(); ++token) {
      if (chances[token] > least) candidates_.push_back({chances[token], token});
    }
  }
  if (sampling_.top_p < 1) keep_nucleus(is_cut ? total_of(candidates_) : 1);
  double rest = static_cast<double>(random_() >> 11) * 0x1p-53 * total_of(candidates_);
  for (const auto& [chance, token] : candidates_) {
    rest -= chance;
    if (rest < 0) return token;
  }
  return best;
}

}  // namespace tenon
