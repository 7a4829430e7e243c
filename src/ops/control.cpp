#include "ops/control.h"

#include <algorithm>
#include <map>

#include "ir/block.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tenon {
namespace {

/// Marks the end of a graph, and takes away what comes after when it goes.
class Recorder {
 public:
  explicit Recorder(Graph& graph)
      : graph_(graph), first_{graph.size()}, requirements_(graph.requirements().size()), turns_(graph.current_turns) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() {
    graph_.retire(first_, requirements_);
    graph_.current_turns = turns_;
  }

  /// A value that is given to the block.
  Value parameter(const Type& type) {
    const NodeId id = graph_.add({.op = Op::result, .type = type});
    add_input(id);
    return {&graph_, id};
  }

  Block finish(const Values& outputs) {
    for (const Requirement& requirement : std::span(graph_.requirements()).subspan(requirements_))
      block_.graph.require(requirement);
    for (const NodeId id : needed_for(outputs)) {
      if (moved_.contains(id)) continue;
      Node node = graph_[id];
      for (NodeId& operand : node.operands) operand = counterpart(operand);
      moved_[id] = block_.graph.add(std::move(node));
    }
    for (const Value& output : outputs) block_.graph.add_output("", counterpart(output.id));
    return std::move(block_);
  }

 private:
  NodeId add_input(NodeId id) {
    return moved_[id] = block_.graph.add_input("in" + std::to_string(block_.graph.inputs().size()), graph_[id].type);
  }

  NodeId counterpart(NodeId id) {
    if (const auto known = moved_.find(id); known != moved_.end()) return known->second;
    expect(id < first_, "a block's values are not used after it");
    block_.captures.push_back({&graph_, id});
    return add_input(id);
  }

  std::set<NodeId> needed_for(const Values& outputs) const {
    std::set<NodeId> needed;
    for (const Value& output : outputs) needed.insert(output.id);
    for (NodeId id{graph_.size() - 1}; !(id < first_); --id.index) {
      const Node& node = graph_[id];
      if (node.control || node.op == Op::result) needed.insert(id);
      if (needed.contains(id)) needed.insert(node.operands.begin(), node.operands.end());
    }
    needed.erase(needed.begin(), needed.lower_bound(first_));
    return needed;
  }

  Graph& graph_;
  NodeId first_;
  size_t requirements_;
  Shape turns_;
  Block block_;
  std::map<NodeId, NodeId> moved_;
};

const Type& output_type(const Block& block, size_t position) {
  return block.graph[block.graph.outputs()[position].node].type;
}

bool are_alike(const Type& first, const Type& second) {
  return first.dtype == second.dtype && first.rank() == second.rank();
}

Values add_with_results(Graph& graph, Node node, Control control, const Values& operands,
                        const std::vector<Type>& types) {
  for (const Value& operand : operands) node.operands.push_back(operand.id);
  node.control = std::make_shared<const Control>(std::move(control));
  const NodeId id = graph.add(std::move(node));
  Values results;
  for (const Type& type : types) {
    results.push_back(
        {&graph, graph.add({.op = Op::result, .type = type, .operands = {id}, .integers = {std::ssize(results)}})});
  }
  return results;
}

/// Finds the types that a loop's carried values have in every turn, by writing its body until they hold.
class LoopWriter {
 public:
  LoopWriter(Graph& graph, const Loop& start) : graph_(graph), start_(start), symbols_{graph.fresh_symbol()} {
    for (const Value& value : start.carried) types_.push_back(value.type());
  }

  Values run(const LoopBody& body) {
    std::optional<Block> block;
    while (!block) block = attempt(body);
    Values operands = start_.carried;
    operands.insert(operands.end(), block->captures.begin(), block->captures.end());
    const Node node{
        .op = Op::loop, .integers = {std::ssize(start_.carried), start_.has_condition}, .sizes = {start_.turns}};
    return add_with_results(graph_, node, {{std::move(block->graph)}, symbols_}, operands, types_);
  }

 private:
  std::optional<Block> attempt(const LoopBody& body) {
    Recorder recorder(graph_);
    Values carried;
    for (const Type& type : types_) carried.push_back(recorder.parameter(type));
    graph_.current_turns.push_back(symbols_[0]);
    const Values outputs = body(Size(symbols_[0]), carried);
    expect(outputs.size() >= carried.size(), "a loop's body gives each carried value");
    if (loosen(outputs)) return std::nullopt;
    for (const Value& item : std::span(outputs).subspan(carried.size())) types_.push_back(stacked(item.type()));
    return recorder.finish(outputs);
  }

  /// Gives a symbol to each size that the body changes, and tells whether there was any.
  bool loosen(const Values& outputs) {
    const size_t before = symbols_.size();
    for (size_t position = 0; position < types_.size(); ++position) {
      const Type& next = outputs[position].type();
      if (!are_alike(types_[position], next)) {
        throw VaryingType(fmt::format("a value that the loop carries changes from {} to {}",
                                      to_string(types_[position]), to_string(next)));
      }
      for (int axis = 0; axis < next.rank(); ++axis) {
        Size& size = types_[position].shape[axis];
        if (size != next.shape[axis] && std::ranges::count(symbols_, size) == 0)
          size = symbols_.emplace_back(graph_.fresh_symbol());
      }
    }
    return symbols_.size() > before;
  }

  Type stacked(Type type) {
    const Size turn = symbols_[0];
    for (Size& size : type.shape) {
      if (latest_symbol(size) < latest_symbol(turn)) continue;
      const Size& earlier = symbols_.emplace_back(graph_.fresh_symbol());
      graph_.require({size, Relation::equal, size + min(turn, 1) * (earlier - size),
                      "what a loop stacks must keep its shape, but a size of {1} became {0}"});
      size = earlier;
    }
    type.shape.insert(type.shape.begin(), start_.has_condition ? turn : max(start_.turns, 0));
    return type;
  }

  Graph& graph_;
  const Loop& start_;
  Shape symbols_;
  std::vector<Type> types_;
};

}  // namespace

Shape bind_sizes(Value x, std::string message) {
  const int64_t count = product(x.shape()).constant().value();
  const Value elements = cast(reshape(x, {count}), DType::i64);
  Shape symbols;
  while (std::ssize(symbols) < count) symbols.push_back(x.graph->fresh_symbol());
  emit({.op = Op::bind,
        .control = std::make_shared<const Control>(Control{.symbols = symbols}),
        .message = std::move(message)},
       {elements});
  return symbols;
}

void demand(Value condition, std::string message) { bind_sizes(cast(condition, DType::i64) - 1, std::move(message)); }

Block record(Graph& graph, const std::function<Values()>& write) {
  Recorder recorder(graph);
  return recorder.finish(write());
}

Values branch(Value condition, Block then, Block otherwise) {
  if (condition.type() != Type{DType::boolean, {}})
    fail("a condition must be one bool, but is {}", to_string(condition.type()));
  expect(then.graph.outputs().size() == otherwise.graph.outputs().size(), "branches give as many results");
  Graph& graph = *condition.graph;
  Shape symbols;
  std::map<std::pair<uint64_t, uint64_t>, Size> joined;
  std::vector<Type> types;
  for (size_t position = 0; position < then.graph.outputs().size(); ++position) {
    Type& type = types.emplace_back(output_type(then, position));
    const Type& other = output_type(otherwise, position);
    if (!are_alike(type, other))
      throw VaryingType(fmt::format("one branch gives {} and the other {}", to_string(type), to_string(other)));
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (type.shape[axis] == other.shape[axis]) continue;
      const auto [entry, is_new] = joined.try_emplace({type.shape[axis].hash(), other.shape[axis].hash()});
      if (is_new) entry->second = symbols.emplace_back(graph.fresh_symbol());
      type.shape[axis] = entry->second;
    }
  }
  Values operands = {condition};
  for (const Block* block : {&then, &otherwise})
    operands.insert(operands.end(), block->captures.begin(), block->captures.end());
  Control control{.symbols = std::move(symbols)};
  control.blocks.push_back(std::move(then.graph));
  control.blocks.push_back(std::move(otherwise.graph));
  return add_with_results(graph, {.op = Op::branch}, std::move(control), operands, types);
}

Values loop(Graph& graph, const Loop& start, const LoopBody& body) {
  if (start.has_condition && start.carried.at(0).type() != Type{DType::boolean, {}})
    fail("a condition must be one bool, but is {}", to_string(start.carried[0].type()));
  return LoopWriter(graph, start).run(body);
}

}  // namespace tenon
