// Branches and loops. They stay in the plan, unless the structure of what they give or hold differs from case to case.
// Then their course is asked of the run, and they are replaced by the nodes that they would run.
#include "ops/control.h"

#include <algorithm>

#include "ir/block.h"
#include "onnx/knowledge.h"
#include "onnx/malformed.h"
#include "onnx/operators.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tenon::onnx {
namespace {

/// The most times that a body is unrolled.
constexpr int64_t kMaxUnrolled = 1024;

Value tensor_in(const Datum& datum, std::string_view what) {
  const Value* value = std::get_if<Value>(&datum);
  if (value == nullptr) fail("its {} must be a tensor, but is {}", what, describe(datum));
  return *value;
}

Values flattened(std::span<const Datum> data) {
  Values values;
  for (const Datum& datum : data) std::ranges::copy(tensors_in(datum), std::back_inserter(values));
  return values;
}

/// `pattern` with its tensors replaced, in order, by the first of `values`.
Results regrouped(Results pattern, const Values& values) {
  auto next = values.begin();
  for (Datum& datum : pattern) {
    if (Value* value = std::get_if<Value>(&datum)) *value = *next++;
    if (Sequence* items = std::get_if<Sequence>(&datum)) std::ranges::generate(*items, [&] { return *next++; });
  }
  return pattern;
}

void require_same_form(std::span<const Datum> first, std::span<const Datum> second) {
  const auto same = [](const Datum& one, const Datum& other) {
    return one.index() == other.index() && tensors_in(one).size() == tensors_in(other).size();
  };
  if (!std::ranges::equal(first, second, same)) throw VaryingType("sequences or optionals differ");
}

/// What `write` gives, or nothing if that has no one structure, or its blocks need an answer that only they could give.
std::optional<Results> in_plan(Graph& graph, const std::function<Results()>& write) {
  const NodeId first{graph.size()};
  const int64_t symbols = latest_symbol(graph.fresh_symbol());
  try {
    return write();
  } catch (const VaryingType&) {
    return std::nullopt;
  } catch (const Unanswered& unanswered) {
    if (unanswered.subject.node < first && latest_symbol(unanswered.subject.size) < symbols) throw;
    return std::nullopt;
  }
}

Value as_condition(Value x) {
  if (x.dtype() != DType::boolean) fail("its condition must be bool, but is {}", to_string(x.type()));
  return reshape(x, {});
}

bool holds(Call& call, Value condition) { return call.constants(as_condition(condition), "condition")[0] != 0; }

Results both_branches(Call& call, Value condition, const std::array<const GraphProto*, 2>& bodies) {
  std::array<Results, 2> results;
  std::array<Block, 2> blocks;
  for (const int side : {0, 1}) {
    try {
      blocks[side] =
          record(call.graph(), [&] { return flattened(results[side] = call.inline_graph(*bodies[side], {})); });
    } catch (const Malformed&) {
      throw;
    } catch (const Error& error) {
      // The error has its place already.
      const Origin origin = std::exchange(call.graph().current_origin, nullptr);
      demand(side == 0 ? ~condition : condition, error.what());
      call.graph().current_origin = origin;
      return call.inline_graph(*bodies[1 - side], {});
    }
  }
  require_same_form(results[0], results[1]);
  return regrouped(results[0], branch(condition, std::move(blocks[0]), std::move(blocks[1])));
}

Results choose(Call& call) {
  const std::array bodies = {&call.subgraph("then_branch"), &call.subgraph("else_branch")};
  if (bodies[0]->outputs.size() != bodies[1]->outputs.size())
    malformed("its branches give {} and {} outputs", bodies[0]->outputs.size(), bodies[1]->outputs.size());
  const Value condition = as_condition(call.single(0));
  if (!call.scalar_if_known(condition)) {
    if (auto results = in_plan(call.graph(), [&] { return both_branches(call, condition, bodies); })) return *results;
  }
  return call.inline_graph(*bodies[holds(call, condition) ? 0 : 1], {});
}

/// Something that is done again and again. Its first results are carried to the next turn, and the rest are stacked.
struct Repetition {
  Size turns;
  Results carried;
  bool has_condition = false;  ///< The first carried value is one.
  std::function<Results(const Size& turn, const Results& carried)> body;
};

Values stacked_outputs(const Results& outputs, size_t carried) {
  Values items;
  for (const Datum& datum : std::span(outputs).subspan(carried))
    items.push_back(tensor_in(datum, "body's scan output"));
  return items;
}

Results as_loop(Graph& graph, const Repetition& repetition) {
  const size_t carried = repetition.carried.size();
  const Loop start{repetition.turns, flattened(repetition.carried), repetition.has_condition};
  const Values values = loop(graph, start, [&](const Size& turn, const Values& before) {
    const Results outputs = repetition.body(turn, regrouped(repetition.carried, before));
    require_same_form(std::span(outputs).first(carried), repetition.carried);
    stacked_outputs(outputs, carried);
    return flattened(outputs);
  });
  Results results = regrouped(repetition.carried, values);
  results.insert(results.end(), values.begin() + std::ssize(start.carried), values.end());
  return results;
}

Results unrolled(Call& call, const Repetition& repetition) {
  Results results = repetition.carried;
  std::vector<Sequence> stacks;
  const int64_t turns = call.fixed(repetition.turns, "number of turns");
  for (int64_t turn = 0; turn < turns; ++turn) {
    if (repetition.has_condition && !holds(call, tensor_in(results[0], "condition"))) break;
    if (turn == kMaxUnrolled)
      malformed("its structure changes from turn to turn, and it runs more than {} times, which is not supported",
                kMaxUnrolled);
    const Results outputs = repetition.body(turn, results);
    std::copy_n(outputs.begin(), results.size(), results.begin());
    const Values items = stacked_outputs(outputs, results.size());
    stacks.resize(items.size());
    for (size_t index = 0; index < items.size(); ++index) stacks[index].push_back(unsqueeze(items[index], 0));
  }
  for (const Sequence& items : stacks) results.emplace_back(concat(items, 0));
  return results;
}

Results repeat(Call& call, const Repetition& repetition) {
  std::optional<Results> results = in_plan(call.graph(), [&] { return as_loop(call.graph(), repetition); });
  return results ? *std::move(results) : unrolled(call, repetition);
}

Results data_between(Call& call, size_t first, size_t end) {
  Results data;
  for (size_t position = first; position < end; ++position) data.push_back(call.datum(position));
  return data;
}

const GraphProto& body_with(Call& call, size_t outputs) {
  const GraphProto& body = call.subgraph("body");
  if (body.outputs.size() < outputs)
    malformed("its body must give at least {} outputs, but gives {}", outputs, body.outputs.size());
  return body;
}

/// Is thrown on finding that a loop's body may end it.
struct MayEnd {};

Results counted_loop(Call& call) {
  Graph& graph = call.graph();
  Repetition repetition{call.has(0) ? call.sizes(call.single(0), "trip count")[0] : INT64_MAX,
                        data_between(call, 2, call.input_count())};
  const GraphProto& body = body_with(call, repetition.carried.size() + 1);
  repetition.body = [&](const Size& turn, Results arguments) {
    if (repetition.has_condition) arguments.erase(arguments.begin());
    arguments.insert(arguments.begin(), {size_value(graph, turn), fill(graph, Scalar::of(DType::boolean, 1))});
    Results outputs = call.inline_graph(body, arguments);
    outputs[0] = as_condition(tensor_in(outputs[0], "condition"));
    if (repetition.has_condition) return outputs;
    if (call.has(1) && call.number_if_known(std::get<Value>(outputs[0])) != 1) throw MayEnd();
    return Results(outputs.begin() + 1, outputs.end());
  };
  // Exporters give a loop that only counts a condition too, which is always true.
  if (!call.has(1) || call.number_if_known(call.single(1)) == 1) {
    try {
      if (auto results = in_plan(graph, [&] { return as_loop(graph, repetition); })) return *results;
      if (!call.has(1)) return unrolled(call, repetition);
    } catch (const MayEnd&) {
      repetition.has_condition = true;
    }
  }
  repetition.has_condition = true;
  repetition.carried.insert(repetition.carried.begin(), as_condition(call.single(1)));
  const Results results = repeat(call, repetition);
  return {results.begin() + 1, results.end()};
}

/// The attribute with an integer for each of `count` tensors, all 0 by default.
Integers one_for_each(Call& call, std::string_view name, size_t count) {
  const Integers values = call.integers(name, Integers(count, 0));
  if (values.size() != count)
    malformed("its attribute '{}' must have {} elements, but has {}", name, count, values.size());
  return values;
}

/// Applies `body` to the carried values and to each slice of `wholes` along their first axis.
Results scan_first_axis(Call& call, Results carried, Values wholes,
                        const std::function<Results(const Results&)>& body) {
  const Size length = wholes[0].size(0);
  for (Value& whole : wholes) whole = with_size(whole, 0, length, "it scans lengths of {0} and {1}");
  return repeat(call, {length, std::move(carried), false, [&](const Size& turn, Results arguments) {
                         for (const Value& whole : wholes)
                           arguments.emplace_back(squeeze(slice(whole, 0, {turn, 1}), 0));
                         return body(arguments);
                       }});
}

/// `inputs` are the states, and then `count` tensors to scan.
Results scan_once(Call& call, const Results& inputs, size_t count) {
  const size_t states = inputs.size() - count;
  const GraphProto& body = body_with(call, states);
  const Integers axes = one_for_each(call, "scan_input_axes", count);
  const Integers backwards = one_for_each(call, call.opset() < 9 ? "directions" : "scan_input_directions", count);
  const Integers output_axes = one_for_each(call, "scan_output_axes", body.outputs.size() - states);
  const Integers prepends = one_for_each(call, "scan_output_directions", output_axes.size());
  Values wholes;
  for (size_t index = 0; index < count; ++index) {
    const Value whole = move_axis(tensor_in(inputs[states + index], "scan input"), axes[index], 0);
    wholes.push_back(backwards[index] != 0 ? flip(whole, 0) : whole);
  }
  Results results = scan_first_axis(call, {inputs.begin(), inputs.begin() + states}, wholes,
                                    [&](const Results& arguments) { return call.inline_graph(body, arguments); });
  for (size_t index = 0; states + index < results.size(); ++index) {
    const Value stack = std::get<Value>(results[states + index]);
    results[states + index] = move_axis(prepends[index] != 0 ? flip(stack, 0) : stack, 0, output_axes[index]);
  }
  return results;
}

Results scan(Call& call) {
  const bool batched = call.opset() < 9;
  const Results inputs = data_between(call, batched ? 1 : 0, call.input_count());
  const int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > inputs.size()) malformed("it cannot scan {} of {} inputs", count, inputs.size());
  if (!batched) return scan_once(call, inputs, count);
  if (call.has(0)) fail("the sequence_lens of opset 8 are not supported");
  return scan_first_axis(call, {}, stacked_outputs(inputs, 0),
                         [&](const Results& sample) { return scan_once(call, sample, count); });
}

Results sequence_map(Call& call) {
  const size_t length = call.sequence(0).size();
  const GraphProto& body = call.subgraph("body");
  const Results inputs = data_between(call, 0, call.input_count());
  std::vector<Sequence> mapped(body.outputs.size());
  for (size_t step = 0; step < length; ++step) {
    Results items;
    for (const Datum& input : inputs) {
      const Sequence* sequence = std::get_if<Sequence>(&input);
      if (sequence != nullptr && sequence->size() != length)
        fail("it maps lengths of {} and {}", length, sequence->size());
      items.push_back(sequence != nullptr ? (*sequence)[step] : input);
    }
    const Values outputs = stacked_outputs(call.inline_graph(body, items), 0);
    for (size_t index = 0; index < mapped.size(); ++index) mapped[index].push_back(outputs[index]);
  }
  return {mapped.begin(), mapped.end()};
}

constexpr Operator kOperators[] = {
    {"If", choose},
    {"Loop", counted_loop},
    {"Scan", scan},
    {"SequenceMap", sequence_map},
};

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

}  // namespace tenon::onnx
