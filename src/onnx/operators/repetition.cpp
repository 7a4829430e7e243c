#include "onnx/operators/repetition.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/block.h"
#include "onnx/operators/forms.h"
#include "onnx/ragged.h"
#include "ops/elementwise.h"

namespace tenon::onnx {
namespace {

/// The most turns in a round of `in_rounds`.
constexpr int64_t kLongestRound = 128;

/// Is thrown on finding that a long loop appends amounts that vary, and would copy its sequence in every turn.
struct GrowsUnevenly {};

/// Writes a repetition as a loop, again and again until it has found a form for each sequence that holds in every turn.
/// A sequence that grows by the same amount in each, and is not read, is stacked instead of being carried.
class LoopForms {
 public:
  LoopForms(Graph& graph, const Repetition& repetition) : graph_(graph), repetition_(repetition) {
    for (const Datum& datum : repetition.carried) {
      const Ragged* ragged = std::get_if<Ragged>(&datum);
      is_stacked_.push_back(is_sequence(datum) && repetition.only_appends(types_.size()));
      types_.push_back(ragged != nullptr ? std::optional(ragged->items) : std::nullopt);
    }
  }

  Results run() && {
    for (;;) {
      try {
        return attempt();
      } catch (const Reformed&) {
        continue;
      }
    }
  }

 private:
  struct Reformed {};

  bool can_unroll() const {
    return !repetition_.has_condition && repetition_.turns.constant().value_or(INT64_MAX) <= kMaxUnrolled;
  }

  Results attempt() {
    Results start = made_ragged(graph_, repetition_.carried, types_);
    for (size_t position = 0; position < start.size(); ++position) {
      if (is_stacked_[position]) start[position] = Sequence();
    }
    const Loop beginning{repetition_.turns, flattened(start), repetition_.has_condition};
    const Values values = loop(graph_, beginning, [&](const Size& turn, const Values& before) {
      return flattened(write_turn(turn, start, regrouped(start, before)));
    });
    Results results = regrouped(outputs_, values);
    for (size_t position = start.size(); position-- > 0;) {
      if (!is_stacked_[position]) continue;
      const Ragged added = chained(std::get<Ragged>(results.back()));
      results.pop_back();
      results[position] = joined(as_ragged(graph_, repetition_.carried[position], added.items), added);
    }
    return results;
  }

  /// The next carried values, the body's other outputs, and then what is appended to each stacked sequence.
  const Results& write_turn(const Size& turn, const Results& start, const Results& before) {
    const int64_t first_inner = latest_symbol(turn);
    outputs_ = repetition_.body(turn, before);
    const bool has_stacks = !stacked_outputs(outputs_, start.size()).empty();
    for (size_t position = 0; position < start.size(); ++position) {
      if (is_stacked_[position]) {
        outputs_.emplace_back(addition(position, first_inner, has_stacks));
        outputs_[position] = Sequence();
      } else {
        carry(position, meeting({start[position], first_inner}, {outputs_[position], first_inner}));
      }
    }
    return outputs_;
  }

  Ragged addition(size_t position, int64_t first_inner, bool has_stacks) {
    const Form added(outputs_[position], first_inner);
    const Form given(repetition_.carried[position], first_inner);
    std::optional<ItemType> type = added.items;
    if (type && given.tensors > 0) type = given.items ? common_type(*given.items, *type) : std::nullopt;
    if (type) {
      Ragged ragged = as_ragged(graph_, outputs_[position], *type);
      if (std::max(latest_symbol(ragged.data.size(0)), latest_symbol(ragged.length())) < first_inner) return ragged;
      if (graph_.current_turns.size() == 1 && !has_stacks && !can_unroll()) throw GrowsUnevenly();
    }
    is_stacked_[position] = false;
    throw Reformed();
  }

  void carry(size_t position, const std::optional<ItemType>& type) {
    if (!type) return;
    // Unrolling keeps each item's own sizes.
    if (!types_[position] && can_unroll()) throw VaryingType("a sequence's length changes");
    if (std::exchange(types_[position], type) != type) throw Reformed();
    outputs_[position] = as_ragged(graph_, outputs_[position], *type);
  }

  Graph& graph_;
  const Repetition& repetition_;
  RaggedTypes types_;
  std::vector<bool> is_stacked_;
  Results outputs_;
};

/// `count` turns from `first` on, which gather what they append apart and add it to `carried` at the end.
Results one_round(Graph& graph, const Repetition& whole, const Size& first, const Size& count, const Results& carried) {
  Repetition round{count, carried, whole.has_condition,
                   [&](const Size& turn, const Results& before) { return whole.body(first + turn, before); },
                   whole.only_appends};
  const auto grows = [&](size_t position) { return is_sequence(carried[position]) && whole.only_appends(position); };
  for (size_t position = 0; position < carried.size(); ++position) {
    if (grows(position)) round.carried[position] = Sequence();
  }
  Results results = LoopForms(graph, round).run();
  for (size_t position = 0; position < carried.size(); ++position) {
    if (!grows(position)) continue;
    const Datum added = std::exchange(results[position], carried[position]);
    if (!std::holds_alternative<Ragged>(added)) continue;
    const ItemType type = meeting({carried[position], INT64_MAX}, {added, INT64_MAX}).value();
    results[position] = joined(as_ragged(graph, carried[position], type), std::get<Ragged>(added));
  }
  return results;
}

/// As a loop over rounds of turns. An item is then copied about as often as the square root of the number of turns.
Results in_rounds(Graph& graph, const Repetition& whole) {
  const Value turns = cast(size_value(graph, whole.turns), DType::f32);
  const Size each = bind_sizes(sqrt(minimum(maximum(turns, 1), kLongestRound * kLongestRound)), "")[0];
  const Repetition rounds{floor_div(whole.turns - 1, each) + 1, whole.carried, whole.has_condition,
                          [&](const Size& round, const Results& carried) {
                            return one_round(graph, whole, round * each, min(each, whole.turns - round * each),
                                             carried);
                          }};
  return LoopForms(graph, rounds).run();
}

}  // namespace

Values stacked_outputs(const Results& outputs, size_t carried) {
  Values items;
  for (const Datum& datum : std::span(outputs).subspan(carried))
    items.push_back(tensor_in(datum, "body's scan output"));
  return items;
}

Results as_loop(Graph& graph, const Repetition& repetition) {
  try {
    return LoopForms(graph, repetition).run();
  } catch (const GrowsUnevenly&) {
    return in_rounds(graph, repetition);
  }
}

}  // namespace tenon::onnx
