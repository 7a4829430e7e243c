// Branches and loops. They stay in the plan, unless the structure of what they give or hold differs from case to case.
// Then their course is asked of the run, and they are replaced by the nodes that they would run.
#include "ops/control.h"

#include <algorithm>

#include "ir/block.h"
#include "onnx/knowledge.h"
#include "onnx/malformed.h"
#include "onnx/operators.h"
#include "onnx/operators/forms.h"
#include "onnx/operators/repetition.h"
#include "onnx/ragged.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tenon::onnx {
namespace {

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

/// One branch, as a block.
struct Side {
  Results results;
  std::vector<Form> forms;
  Block block;
};

Side write_side(Call& call, const GraphProto& body, const RaggedTypes& types) {
  const int64_t first_inner = latest_symbol(call.graph().fresh_symbol());
  Side side;
  side.block = record(call.graph(), [&] {
    const Results results = call.inline_graph(body, {});
    for (const Datum& datum : results) side.forms.emplace_back(datum, first_inner);
    return flattened(side.results = made_ragged(call.graph(), results, types));
  });
  return side;
}

Results both_branches(Call& call, Value condition, const std::array<const GraphProto*, 2>& bodies) {
  std::array<Side, 2> sides;
  for (const int side : {0, 1}) {
    try {
      sides[side] = write_side(call, *bodies[side], {});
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
  RaggedTypes types;
  std::ranges::transform(sides[0].forms, sides[1].forms, std::back_inserter(types), meeting);
  if (types != RaggedTypes(types.size())) {
    for (const int side : {0, 1}) sides[side] = write_side(call, *bodies[side], types);
  }
  return regrouped(sides[0].results, branch(condition, std::move(sides[0].block), std::move(sides[1].block)));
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
  repetition.only_appends = [&](size_t position) {
    const size_t output = repetition.has_condition ? position : position + 1;
    return only_appends(body, output + 1, output);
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

/// One turn of SequenceMap, which appends to each of `mapped`.
Results map_item(Call& call, const Results& inputs, const Size& position, Results mapped) {
  Results items = inputs;
  for (Datum& item : items) {
    if (is_sequence(item)) item = call.apply_standard("SequenceAt", {item, size_value(call.graph(), position)})[0];
  }
  const Results outputs = call.inline_graph(call.subgraph("body"), items);
  for (size_t index = 0; index < mapped.size(); ++index)
    mapped[index] = call.apply_standard("SequenceInsert", {std::move(mapped[index]), outputs[index]})[0];
  return mapped;
}

Results sequence_map(Call& call) {
  const Size length = length_of(call.sequence(0));
  const Results inputs = data_between(call, 0, call.input_count());
  for (const Datum& input : inputs) {
    if (is_sequence(input))
      call.graph().require({length, Relation::equal, length_of(input), "it maps lengths of {0} and {1}"});
  }
  Results mapped(call.subgraph("body").outputs.size(), Sequence());
  if (std::holds_alternative<Ragged>(inputs[0])) {
    return repeat(call, {length, mapped, false,
                         [&](const Size& turn, const Results& before) { return map_item(call, inputs, turn, before); },
                         [](size_t /*position*/) { return true; }});
  }
  for (int64_t position = 0; position < length.offset(); ++position)
    mapped = map_item(call, inputs, position, std::move(mapped));
  return mapped;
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
