#include "backend/torch/forward.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backend/torch/expressions.h"
#include "ir/block.h"
#include "ir/state.h"
#include "support/display.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::torch {
namespace {

/// Python's own bounds on nesting.
constexpr int kDeepestIndent = 90;
constexpr int kDeepestLoops = 18;

/// A schedule that is being written, and the variable for each value that its steps so far have stored.
struct Frame {
  const Schedule& schedule;
  std::string reason;
  std::map<NodeId, std::string> variables;
  const Graph& graph = *schedule.graph;
  std::vector<Requirement> pending = graph.requirements();
};

/// For each stored value, the number of the last step that reads it. The outputs are read after all the steps.
std::map<NodeId, size_t> last_readers(const Schedule& schedule) {
  std::map<NodeId, size_t> readers;
  for (size_t number = 0; number < schedule.steps.size(); ++number) {
    for (const NodeId id : schedule.steps[number].call.arguments) readers[id] = number;
  }
  for (const Output& output : schedule.graph->outputs())
    readers[storage_of(*schedule.graph, output.node)] = schedule.steps.size();
  return readers;
}

/// A call for each result of the steps. A step's later results are copies of its first in halves.
std::vector<Call> single_calls(const Graph& graph, std::span<const Step> steps) {
  std::vector<Call> calls;
  for (const Step& step : steps) {
    calls.push_back(step.call);
    for (const NodeId copy : std::span(step.call.results).subspan(1))
      calls.push_back(extract(graph, {Generator::loops, {copy}, {copy}, copy}));
  }
  return calls;
}

std::string label_of(const Node& node) { return node.origin ? node.origin->label : "a " + name_of(node); }

class ForwardWriter {
 public:
  ForwardWriter(Module& module, KernelWriter kernels) : module_(module), kernels_(kernels), sizes_(module) {}

  Forward write(const Schedule& schedule, const Texts& wanted) && {
    Frame frame{schedule, "every size follows from the sizes of the inputs"};
    const Graph& graph = frame.graph;
    Texts parameters = {"w", "device", "run"};
    for (const Input& input : graph.inputs())
      parameters.push_back(frame.variables[input.node] = module_.fresh(input.name));
    take_input_sizes(frame, wanted);
    write_steps(frame);

    Texts results;
    for (const Output& output : graph.outputs()) {
      if (!is_state(output.name)) results.push_back(value(frame, output.node));
    }
    for (const Input& input : graph.inputs()) {
      const auto next = std::ranges::find(graph.outputs(), input.name, &Output::name);
      if (is_state(input.name))
        results.push_back(value(frame, next == graph.outputs().end() ? input.node : next->node));
    }
    line("return " + tuple(results));
    return {indented(fmt::format("def forward({}):", join(parameters, ", ")), 0) + text_, std::move(regions_)};
  }

 private:
  void line(const std::string& code) { text_ += indented(sizes_.take_definitions() + code, depth_); }

  void assign(const Texts& variables, const Texts& values) {
    if (!variables.empty()) line(join(variables, ", ") + " = " + join(values, ", "));
  }

  void set(const Size& symbol, const std::string& code) {
    bound_.insert(symbol.atom()->name);
    line(sizes_.size(symbol) + " = " + code);
  }

  /// A symbol of `size` that has no value yet.
  std::optional<std::string> unbound_in(const Size& size) const {
    std::optional<std::string> found;
    any_atom(size, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::symbol && !bound_.contains(atom.name)) found = atom.name;
      return found.has_value();
    });
    return found;
  }

  void take_input_sizes(const Frame& frame, const Texts& wanted) {
    for (const Input& input : frame.graph.inputs()) {
      const Shape& shape = frame.graph[input.node].shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const Atom* atom = shape[axis].atom();
        if (atom != nullptr && atom->kind == Atom::Kind::symbol && !bound_.contains(atom->name))
          set(shape[axis], fmt::format("{}.shape[{}]", frame.variables.at(input.node), axis));
      }
    }
    for (size_t position = 0; position < wanted.size(); ++position) {
      const NodeId id = frame.graph.inputs()[position].node;
      const Shape& shape = frame.graph[id].shape();
      if (const std::optional<std::string> name = unbound_in(product(shape)))
        fail("the size '{}' cannot be told from the inputs: no input has it as a size", *name);
      if (!shape.empty()) {
        line(fmt::format("check_shape({}, {}, {})", frame.variables.at(id), tuple(sizes_.sizes(shape)),
                         string_literal(wanted[position])));
      }
    }
  }

  /// Checks the requirements whose symbols all have values by now.
  void check_requirements(Frame& frame) {
    std::erase_if(frame.pending, [&](const Requirement& requirement) {
      if (unbound_in(requirement.left) || unbound_in(requirement.right)) return false;
      const std::string left = sizes_.size(requirement.left);
      const std::string right = sizes_.size(requirement.right);
      const std::string holds = requirement.relation == Relation::equal     ? left + " == " + right
                                : requirement.relation == Relation::at_most ? left + " <= " + right
                                                                            : left + " in (1, " + right + ")";
      line(fmt::format("require({}, {}, {}, {})", holds,
                       string_literal(place_of(requirement.origin) + requirement.message), left, right));
      return true;
    });
  }

  /// The expression for a value that is in memory.
  std::string value(const Frame& frame, NodeId id) {
    const NodeId storage = storage_of(frame.graph, id);
    const std::string code = frame.graph[storage].op == Op::constant
                                 ? fmt::format("w[{}]", module_.add_weight(frame.graph[storage].tensor))
                                 : frame.variables.at(storage);
    return id == storage ? code : fmt::format("{}.reshape({})", code, tuple(sizes_.sizes(frame.graph[id].shape())));
  }

  Texts values(const Frame& frame, std::span<const NodeId> ids) {
    Texts texts;
    for (const NodeId id : ids) texts.push_back(value(frame, id));
    return texts;
  }

  void write_steps(Frame& frame) {
    const std::vector<Step>& steps = frame.schedule.steps;
    const std::map<NodeId, size_t> readers = last_readers(frame.schedule);
    const std::vector<std::vector<NodeId>> users = users_of(frame.graph);
    check_requirements(frame);
    for (size_t first = 0, end = 0; first < steps.size(); first = end) {
      if (steps[first].control.valid()) {
        write_control(frame, steps[end++]);
        continue;
      }
      while (end < steps.size() && !steps[end].control.valid()) ++end;
      const std::span<const Step> region = std::span(steps).subspan(first, end - first);
      std::vector<NodeId> results;
      for (const Step& step : region) {
        for (const NodeId id : step.call.results) {
          if (readers.contains(id) && readers.at(id) >= end) results.push_back(id);
        }
      }
      if (!results.empty()) write_region(frame, Body(module_, frame.graph, users), region, results);
    }
  }

  /// Hands the steps that have kernels over to them, and says how many do.
  std::string delegate_kernels(const Frame& frame, Body& body, std::span<const Step> steps) {
    int64_t launches = 0;
    Texts others;
    const std::vector<Call> calls = single_calls(frame.graph, steps);
    for (const Call& call : calls) {
      const Node& anchor = call.unit.graph[call.unit.anchor];
      const NodeId result = call.results[0];
      if (std::optional<Body::Writer> writer = kernels_(module_, call)) {
        body.delegate(result, remark_of(anchor.origin), std::move(*writer));
        ++launches;
        continue;
      }
      const Node& node = frame.graph[result];
      body.delegate(result, "In PyTorch. " + remark_of(anchor.origin),
                    [&node](Body& inner) { return expression_of(inner, node); });
      if (std::ranges::count(others, name_of(anchor)) == 0) others.push_back(name_of(anchor));
    }
    std::string in_triton = counted(launches, "step") + " in Triton";
    if (others.empty()) return in_triton;
    return fmt::format("{}, and {} in PyTorch ({})", in_triton, std::ssize(calls) - launches, join(others, ", "));
  }

  void write_region(Frame& frame, Body body, std::span<const Step> steps, const std::vector<NodeId>& results) {
    for (const Step& step : steps) {
      for (const NodeId id : step.call.arguments) {
        if (frame.variables.contains(id)) body.give(id, frame.variables.at(id));
      }
    }
    const std::string means = kernels_ != nullptr ? delegate_kernels(frame, body, steps) : "PyTorch";
    const Body::Code code = body.write(results);
    Texts parameters = module_.context_of(code.statements);
    for (const NodeId id : code.parameters) parameters.push_back(frame.variables.at(id));
    const std::string stem = fmt::format("region_{}", regions_.size());
    const std::string name = module_.function(stem, stem, [&](const std::string& chosen) {
      return indented(fmt::format("def {}({}):", chosen, join(parameters, ", ")), 0) + indented(code.statements, 1);
    });
    regions_.push_back(fmt::format("{}: {}; {}", name, means, one_line(frame.reason)));
    assign(declare(frame, results), {fmt::format("{}({})", name, join(parameters, ", "))});
  }

  /// New variables for the nodes, named after the model's outputs that they are.
  Texts declare(Frame& frame, std::span<const NodeId> ids) {
    Texts variables;
    for (const NodeId id : ids) {
      const auto output = std::ranges::find(frame.graph.outputs(), id, &Output::node);
      const bool is_named = depth_ == 1 && output != frame.graph.outputs().end();
      variables.push_back(frame.variables[id] = is_named ? module_.fresh(output->name) : module_.numbered("value"));
    }
    return variables;
  }

  void write_control(Frame& frame, const Step& step) {
    const Node& node = frame.graph[step.control];
    if (node.origin) line("# " + remark_of(node.origin));
    if (node.op == Op::bind) {
      for (const Size& symbol : node.control->symbols) bound_.insert(symbol.atom()->name);
      const std::string operand = value(frame, node.operands[0]);
      line(fmt::format("[{}] = read_sizes({}, {})", join(sizes_.sizes(node.control->symbols), ", "), operand,
                       string_literal(place_of(node.origin) + node.message)));
    } else if (depth_ >= kDeepestIndent || (node.op == Op::loop && loops_ >= kDeepestLoops)) {
      throw Error(locate(node.origin, "branches and loops are nested more deeply here than Python allows"));
    } else if (node.op == Op::branch) {
      write_branch(frame, step);
    } else {
      write_loop(frame, step);
    }
    if (depth_ == 1 && !node.control->symbols.empty())
      frame.reason = "some sizes follow from data, at " + label_of(node);
    check_requirements(frame);
  }

  /// Writes a block's steps, and gives the expressions for its outputs.
  Texts write_block(const Schedule& block, const std::string& reason, const Texts& arguments) {
    Frame frame{block, reason};
    std::set<std::string> seen;
    for (size_t position = 0; position < arguments.size(); ++position) {
      std::string variable = arguments[position];
      // It may become a parameter, so it needs a name of its own.
      if (!identifiers_in(variable).contains(variable) || !seen.insert(variable).second)
        assign({variable = module_.numbered("value")}, {arguments[position]});
      frame.variables[frame.graph.inputs()[position].node] = variable;
    }
    write_steps(frame);
    Texts outputs;
    for (const Output& output : frame.graph.outputs()) outputs.push_back(value(frame, output.node));
    return outputs;
  }

  /// Gives those of the control's symbols that are sizes of `shape` their values in a tensor.
  void take_sizes(const Node& control, std::span<const Size> shape, const std::string& tensor) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (std::ranges::count(control.control->symbols, shape[axis]) > 0)
        set(shape[axis], fmt::format("{}.shape[{}]", tensor, axis));
    }
  }

  void write_branch(Frame& frame, const Step& step) {
    const Node& node = frame.graph[step.control];
    const Texts results = declare(frame, step.call.results);
    for (size_t number = 0; number < 2; ++number) {
      line(number == 0 ? "if " + value(frame, node.operands[0]) + ":" : "else:");
      ++depth_;
      const std::string reason = fmt::format("the {} branch of {}", number == 0 ? "first" : "second", label_of(node));
      assign(results, write_block(step.blocks[number], reason, values(frame, block_operands(node, number))));
      if (results.empty()) line("pass");
      --depth_;
    }
    for (size_t position = 0; position < results.size(); ++position)
      take_sizes(node, frame.graph[step.call.results[position]].shape(), results[position]);
  }

  void write_loop(Frame& frame, const Step& step) {
    const Node& node = frame.graph[step.control];
    const auto count = static_cast<ptrdiff_t>(carried_count(node));
    const auto type_of = [&](size_t position) -> const Type& { return frame.graph[step.call.results[position]].type; };
    const Texts results = declare(frame, step.call.results);
    const Texts carried(results.begin(), results.begin() + count);
    Texts arguments = values(frame, node.operands);
    assign(carried, {arguments.begin(), arguments.begin() + count});
    std::ranges::copy(carried, arguments.begin());
    for (size_t position = count; position < results.size(); ++position) line(results[position] + " = []");
    for (const Size& symbol : node.control->symbols) set(symbol, "0");

    const std::string turn = sizes_.size(node.control->symbols[0]);
    line("while True:");
    ++depth_;
    ++loops_;
    for (size_t position = 0; position < carried.size(); ++position)
      take_sizes(node, type_of(position).shape, carried[position]);
    line(fmt::format("if {} >= {}{}:\n    break", turn, sizes_.size(node.sizes[0]),
                     has_condition(node) ? " or not " + carried[0] : ""));
    const Texts outputs = write_block(step.blocks[0], "the body of " + label_of(node), arguments);
    for (size_t position = count; position < results.size(); ++position)
      line(fmt::format("{}.append({})", results[position], outputs[position]));
    assign(carried, {outputs.begin(), outputs.begin() + count});
    for (size_t position = count; position < results.size(); ++position)
      take_sizes(node, std::span(type_of(position).shape).subspan(1), results[position] + "[-1]");
    line(turn + " += 1");
    --depth_;
    --loops_;
    for (size_t position = count; position < results.size(); ++position) {
      line(fmt::format("{0} = stacked({0}, {1}, {2}, device)", results[position],
                       tuple(sizes_.sizes(type_of(position).shape)), torch_type(carrier_of(type_of(position).dtype))));
    }
  }

  Module& module_;
  KernelWriter kernels_;
  SizeWriter sizes_;
  std::set<std::string> bound_ = {kRunSymbol};
  std::string text_;
  Texts regions_;
  int depth_ = 1;
  int loops_ = 0;
};

}  // namespace

Forward write_forward(Module& module, const Schedule& schedule, const Texts& wanted, KernelWriter kernels) {
  return ForwardWriter(module, kernels).write(schedule, wanted);
}

}  // namespace tenon::torch
