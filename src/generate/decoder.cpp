#include "generate/decoder.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "support/error.h"

namespace tenon {
namespace {

/// A prompt runs in pieces of so many tokens, which bounds the memory that it needs.
constexpr size_t kPiece = 512;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

bool has_form(const Port& port, DType dtype, int rank) {
  return port.is_single() && port.type.dtype == dtype && port.type.rank() == rank;
}

}  // namespace

Decoder::Decoder(const Model& model, int64_t context) : model_(model), context_(context) {
  const std::vector<Port>& inputs = model.inputs();
  if (inputs.size() != 2 || !has_form(inputs[0], DType::i64, 1) || !has_form(inputs[1], DType::i64, 0) ||
      model.outputs().empty() || !has_form(model.outputs()[0], DType::f32, 2)) {
    fail("a language model needs the signature (ids: i64[Tokens], start: i64[]) -> (logits: f32[?, ?])");
  }
}

void Decoder::feed(std::span<const int64_t> tokens) {
  const int64_t start = std::ssize(cached_);
  const std::array<NamedTensor, 2> feeds = {{
      {model_.inputs()[0].name, Tensor::borrow(DType::i64, {std::ssize(tokens)}, tokens.data())},
      {model_.inputs()[1].name, Tensor::borrow(DType::i64, {}, &start)},
  }};
  const Tensor rows = model_.run(feeds)[0];
  if (rows.count() == 0) fail("the model gave no logits");
  const int64_t vocabulary = rows.extents()[1];
  logits_ = rows.part(rows.bytes() - vocabulary * size_of(DType::f32), DType::f32, {vocabulary});
  cached_.insert(cached_.end(), tokens.begin(), tokens.end());
}

void Decoder::begin(const Request& request, const std::function<void()>& poll) {
  const Tokens& prompt = request.prompt;
  usage_ = {.ending = Ending::stop};
  if (prompt.empty()) fail("the prompt is empty");
  if (std::ssize(prompt) > context_)
    fail("the prompt has {} tokens, but the context length is {}", prompt.size(), context_);
  if (request.max_tokens < 0) fail("max_tokens must be 0 or more, but is {}", request.max_tokens);
  sampler_.start(request.sampling);

  // The last token always runs, for its logits.
  const Clock::time_point start = Clock::now();
  cached_.erase(std::mismatch(cached_.begin(), cached_.end(), prompt.begin(), prompt.end() - 1).first, cached_.end());
  const int64_t reused = std::ssize(cached_);
  while (cached_.size() < prompt.size()) {
    poll();
    feed(std::span(prompt).subspan(cached_.size(), std::min(kPiece, prompt.size() - cached_.size())));
  }
  request_ = request;
  usage_ = {.reused = reused, .prompt_tokens = std::ssize(prompt) - reused, .prompt_seconds = seconds_since(start)};
}

Tokens Decoder::advance(int64_t count) {
  Tokens tokens;
  while (std::ssize(tokens) < count && usage_.ending == Ending::none) {
    const bool needs_step = usage_.tokens > 0;
    if (needs_step && std::ssize(cached_) == context_) usage_.ending = Ending::context;
    if (usage_.tokens == request_.max_tokens) usage_.ending = Ending::max_tokens;
    if (usage_.ending != Ending::none) break;

    const Clock::time_point start = Clock::now();
    if (needs_step) feed({&chosen_, 1});
    chosen_ = sampler_.choose(logits_);
    if (needs_step) {
      ++usage_.steps;
      usage_.step_seconds += seconds_since(start);
    }
    if (std::ranges::count(request_.stops, chosen_) > 0) {
      usage_.ending = Ending::stop;
    } else {
      ++usage_.tokens;
      tokens.push_back(chosen_);
    }
  }
  return tokens;
}

}  // namespace tenon
