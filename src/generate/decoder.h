// The decoding loop, over a model that keeps a cache of the tokens that it has seen.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "driver/model.h"
#include "generate/sampler.h"

namespace tenon {

using Tokens = std::vector<int64_t>;

/// What to generate.
struct Request {
  Tokens prompt;  ///< The whole text so far.
  Sampling sampling;
  int64_t max_tokens = INT64_MAX;
  Tokens stops;  ///< Each ends the answer, and is no part of it.
};

/// Why an answer has ended.
enum class Ending : uint8_t { none, stop, max_tokens, context };

/// What the answer at hand has cost so far.
struct Usage {
  int64_t reused = 0;         ///< Tokens of the prompt that the cache had.
  int64_t prompt_tokens = 0;  ///< The others.
  double prompt_seconds = 0;
  int64_t tokens = 0;
  int64_t steps = 0;  ///< Runs of the model for one token. The prompt's run gives the first.
  double step_seconds = 0;
  Ending ending = Ending::none;
};

class Decoder {
 public:
  /// `model` takes `ids: i64[n]` and `start: i64[]`, the number of tokens before them, and first gives f32 logits whose
  /// last row is the last token's. It must outlive the decoder, and nothing else may run it.
  Decoder(const Model& model, int64_t context);

  /// Brings the cache to the prompt, running only what follows the start that they share. `poll` is called between
  /// the pieces of a long prompt, and may throw.
  void begin(const Request& request, const std::function<void()>& poll);
  /// The answer's next tokens. There are fewer than `count` only at its end.
  Tokens advance(int64_t count);
  /// Makes the next prompt run from its start.
  void forget() { cached_.clear(); }

  const Usage& usage() const { return usage_; }

 private:
  void feed(std::span<const int64_t> tokens);

  const Model& model_;
  int64_t context_;
  Sampler sampler_;
  Request request_;
  Usage usage_{.ending = Ending::stop};
  Tokens cached_;
  Tensor logits_;        ///< After the last of `cached_`.
  int64_t chosen_ = -1;  ///< The answer's last token, which the model sees only when another is wanted.
};

}  // namespace tenon
