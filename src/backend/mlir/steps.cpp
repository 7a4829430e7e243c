#include "backend/mlir/steps.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/mlir/spelling.h"
#include "backend/mlir/tensors.h"
#include "ir/block.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::mlir {
namespace {

/// The type with each size shown as "?".
Type open_type(Type type) {
  std::ranges::fill(type.shape, Size::symbol("any"));
  return type;
}

/// Writes the steps of one schedule: that of the model, or of a block.
class StepWriter {
 public:
  StepWriter(Writer& writer, Definitions& definitions, const Constants& constants, const Schedule& schedule)
      : w_(writer), definitions_(definitions), constants_(constants), schedule_(schedule), graph_(*schedule.graph) {}

  /// The graph's outputs.
  Ssas write(const Ssas& inputs) {
    for (size_t position = 0; position < inputs.size(); ++position) {
      const NodeId id = graph_.inputs()[position].node;
      values_[id] = cast_to(inputs[position], graph_[id].type);
    }
    std::vector<Requirement> pending = graph_.requirements();
    check_requirements(pending);
    for (const Step& step : schedule_.steps) {
      if (!step.control.valid()) {
        launch(step.call);
        continue;
      }
      const Node& node = graph_[step.control];
      Ssas operands;
      for (const NodeId operand : node.operands) operands.push_back(value_of(operand));
      w_.origin = node.origin;
      if (node.op == Op::bind) bind(node, operands[0]);
      if (node.op == Op::branch) take_results(step, branch(step, operands));
      if (node.op == Op::loop) take_results(step, loop(step, operands));
      check_requirements(pending);
    }
    Ssas outputs;
    for (const Output& output : graph_.outputs()) outputs.push_back(value_of(output.node));
    return outputs;
  }

 private:
  /// Checks those of `pending` whose symbols have values by now.
  void check_requirements(std::vector<Requirement>& pending) {
    std::erase_if(pending, [&](const Requirement& requirement) {
      if (!w_.can_compute(requirement.left) || !w_.can_compute(requirement.right)) return false;
      w_.origin = requirement.origin;
      const Ssa left = w_.size(requirement.left);
      Ssa holds =
          w_.compare(requirement.relation == Relation::at_most ? "sle" : "eq", left, w_.size(requirement.right));
      if (requirement.relation == Relation::one_or_equal)
        holds = w_.apply("arith.ori", {holds, w_.compare("eq", left, w_.size(1))});
      assert_that(w_, holds, locate(requirement.origin, explain(requirement)));
      return true;
    });
  }

  Ssa cast_to(const Ssa& tensor, const Type& type) {
    if (tensor.type == shaped_type(type)) return tensor;
    return w_.convert("tensor.cast", w_.convert("tensor.cast", tensor, shaped_type(open_type(type))),
                      shaped_type(type));
  }

  /// Weights and reshapes take no step.
  Ssa value_of(NodeId id) {
    if (const auto found = values_.find(id); found != values_.end()) return found->second;
    const Node& node = graph_[id];
    const std::string type = shaped_type(node.type);
    if (node.op != Op::reshape) {
      w_.origin = node.origin;
      return values_[id] = w_.add(type, "arith.constant " + definitions_.attribute_for(constants_.weight(graph_, id)));
    }
    const Ssa source = value_of(node.operands[0]);
    w_.origin = node.origin;
    Ssas sizes;
    for (const Size& size : node.shape()) sizes.push_back(w_.size(size));
    const std::string list = fmt::format("tensor<{}xindex>", sizes.size());
    const Ssa shape = w_.pure(list, fmt::format("tensor.from_elements {} : {}", names_of(sizes), list));
    return values_[id] = w_.add(type, fmt::format("tensor.reshape {}({}) : ({}, {}) -> {}", source.name, shape.name,
                                                  source.type, list, type));
  }

  void launch(const Call& call) {
    const std::string name = definitions_.function_for(call);
    Ssas arguments;
    for (const NodeId id : call.arguments) arguments.push_back(value_of(id));
    w_.origin = call.unit.graph[call.unit.anchor].origin;
    for (const Size& parameter : call.parameters) arguments.push_back(w_.size(parameter));
    const std::string type = shaped_type(graph_[call.results[0]].type);
    values_[call.results[0]] = w_.add(
        type, fmt::format("func.call @{}({}) : ({}) -> {}", name, names_of(arguments), types_of(arguments), type));
  }

  void bind(const Node& node, const Ssa& sizes) {
    for (size_t position = 0; position < node.control->symbols.size(); ++position) {
      const Size& symbol = node.control->symbols[position];
      const Ssa element =
          w_.add("i64", fmt::format("tensor.extract {}[{}] : {}", sizes.name, w_.size(position).name, sizes.type));
      const Ssa size = w_.convert("arith.index_cast", element, "index");
      assert_that(w_, w_.compare("sge", size, w_.size(0)),
                  locate(node.origin, explain({symbol, Relation::at_most, 0, node.message})));
      w_.define(symbol, size);
    }
  }

  Ssa truth_of(const Ssa& scalar) {
    return w_.add("i1", fmt::format("tensor.extract {}[] : {}", scalar.name, scalar.type));
  }

  /// Gives each of a control's symbols that is a size of its result `position` the value that it has in `tensor`.
  void take_sizes(const Step& step, size_t position, const Ssa& tensor) {
    const Shape& shape = graph_[step.call.results[position]].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (std::ranges::count(graph_[step.control].control->symbols, shape[axis]) > 0)
        w_.define(shape[axis], size_along(w_, tensor, axis));
    }
  }

  void take_results(const Step& step, const Ssas& results) {
    for (size_t position = 0; position < results.size(); ++position) {
      const NodeId id = step.call.results[position];
      take_sizes(step, position, results[position]);
      values_[id] = cast_to(results[position], graph_[id].type);
    }
  }

  Ssas branch(const Step& step, const Ssas& operands) {
    const Node& node = graph_[step.control];
    const auto side = [&](size_t block) {
      const std::span<const NodeId> taken = block_operands(node, block);
      const auto first = operands.begin() + (taken.data() - node.operands.data());
      Ssas results =
          StepWriter(w_, definitions_, constants_, step.blocks[block]).write({first, first + std::ssize(taken)});
      for (size_t position = 0; position < results.size(); ++position)
        results[position] = cast_to(results[position], graph_[step.call.results[position]].type);
      return results;
    };
    return w_.choose(truth_of(operands[0]), [&] { return side(0); }, [&] { return side(1); });
  }

  /// `stack`, which holds `count` items of `type`, with one more.
  Ssa append(const Ssa& stack, const Ssa& count, const Ssa& item, const Type& type) {
    const Ssa open = cast_to(item, open_type(type));
    Ssas old_sizes = {count};
    Ssas new_sizes = {w_.apply("arith.addi", {count, w_.size(1)})};
    std::string zeros;
    std::string ones = "1";
    for (int axis = 0; axis < type.rank(); ++axis) {
      old_sizes.push_back(size_along(w_, stack, axis + 1));
      new_sizes.push_back(size_along(w_, open, axis));
      zeros += ", 0";
      ones += ", 1";
    }
    const auto insert = [&](const Ssa& part, const Ssa& whole, const std::string& start, const Ssas& sizes) {
      return w_.add(stack.type, fmt::format("tensor.insert_slice {} into {}[{}{}] [{}] [{}] : {} into {}", part.name,
                                            whole.name, start, zeros, names_of(sizes), ones, part.type, stack.type));
    };
    const Ssa grown = w_.add(stack.type, fmt::format("tensor.empty({}) : {}", names_of(new_sizes), stack.type));
    new_sizes[0] = {"1"};
    return insert(open, insert(stack, grown, "0", old_sizes), count.name, new_sizes);
  }

  /// What a loop carries into its first turn: its own values, an empty stack for each other result, and the count.
  Ssas loop_start(const Step& step, const Ssas& operands) {
    const Node& node = graph_[step.control];
    SymbolValues zeros;
    for (const Size& symbol : node.control->symbols) zeros[symbol.atom()->name] = 0;
    Ssas start;
    for (const NodeId result : step.call.results) {
      Type type = graph_[result].type;
      if (start.size() < carried_count(node)) {
        start.push_back(cast_to(operands[start.size()], type));
        continue;
      }
      for (Size& size : type.shape) size = substitute(size, zeros);
      type.shape[0] = 0;
      start.push_back(cast_to(empty_tensor(w_, type), open_type(type)));
    }
    start.push_back(w_.size(0));
    return start;
  }

  Ssas loop_turn(const Step& step, Ssas operands, Ssas current) {
    const Node& node = graph_[step.control];
    const Graph& body = *step.blocks[0].graph;
    const Ssa turn = current.back();
    w_.define(node.control->symbols[0], turn);
    for (size_t position = 0; position < carried_count(node); ++position)
      take_sizes(step, position, operands[position] = current[position]);
    const Ssas outputs = StepWriter(w_, definitions_, constants_, step.blocks[0]).write(operands);
    for (size_t position = 0; position < outputs.size(); ++position) {
      current[position] =
          position < carried_count(node)
              ? cast_to(outputs[position], graph_[step.call.results[position]].type)
              : append(current[position], turn, outputs[position], body[body.outputs()[position].node].type);
    }
    current.back() = w_.apply("arith.addi", {turn, w_.size(1)});
    return current;
  }

  Ssas loop(const Step& step, const Ssas& operands) {
    const Node& node = graph_[step.control];
    const Ssas start = loop_start(step, operands);
    const Ssa limit = w_.size(node.sizes[0]);
    Ssas before;
    Ssas after;
    std::vector<std::string> starts;
    for (const Ssa& value : start) {
      starts.push_back(before.emplace_back(w_.fresh(value.type)).name + " = " + value.name);
      after.push_back(w_.fresh(value.type));
    }
    const std::string test = w_.region([&] {
      Ssa goes_on = w_.compare("slt", before.back(), limit);
      if (has_condition(node)) goes_on = w_.apply("arith.andi", {goes_on, truth_of(before[0])});
      w_.finish("scf.condition(" + goes_on.name + ")", before);
    });
    const std::string body = w_.region([&] { w_.finish("scf.yield", loop_turn(step, operands, after)); },
                                       [&] { return "^bb0(" + declarations_of(after) + "):"; });
    Ssas results = w_.add_several(start, fmt::format("scf.while ({0}) : ({1}) -> ({1}) {2} do {3}", join(starts, ", "),
                                                     types_of(start), test, body));
    w_.define(node.control->symbols[0], results.back());
    results.pop_back();
    return results;
  }

  Writer& w_;
  Definitions& definitions_;
  const Constants& constants_;
  const Schedule& schedule_;
  const Graph& graph_;
  std::map<NodeId, Ssa> values_;
};

}  // namespace

Ssas write_steps(Writer& writer, Definitions& definitions, const Constants& constants, const Schedule& schedule,
                 const Ssas& inputs) {
  return StepWriter(writer, definitions, constants, schedule).write(inputs);
}

}  // namespace tenon::mlir
