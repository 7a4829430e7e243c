#include "plan/encode.h"

#include <algorithm>

#include "ir/block.h"
#include "ir/state.h"
#include "plan/plan_writer.h"
#include "support/error.h"

namespace tenon {
namespace {

using runtime::Slot;

std::string fault_message(const Node& node) {
  if (node.op == Op::check) return unmarked(locate(node.origin, node.message));
  return marked(node.origin,
                node.op == Op::map ? "integer division by zero" : "index {0} is out of range for an axis of size {1}");
}

const Node& output_of(const Schedule& block, size_t position) {
  return (*block.graph)[block.graph->outputs()[position].node];
}

/// Values for some of a control's symbols.
class Assignments {
 public:
  explicit Assignments(const Node& node) : node_(node) {}

  void set(const Size& symbol, const Size& value) { values_[symbol.hash()] = {symbol, value}; }
  /// Gives each of the symbols in `shape` the size in its place in `actual`.
  void match(std::span<const Size> shape, const Shape& actual) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (std::ranges::count(node_.control->symbols, shape[axis]) > 0) set(shape[axis], actual[axis]);
    }
  }
  void write(PlanWriter& writer) const {
    std::vector<Slot> slots;
    for (const auto& [hash, pair] : values_) slots.push_back(writer.sizes().slot(pair.second));
    for (const auto& [hash, pair] : values_) slots.push_back(writer.sizes().slot(pair.first));
    if (!slots.empty()) writer.add(runtime::kAssignSizes, {}, slots);
  }

 private:
  const Node& node_;
  std::map<uint64_t, std::pair<Size, Size>> values_;
};

class Encoder {
 public:
  Encoder(const Graph& source, const Schedule& schedule, const MemoryPlan& memory)
      : source_(source), schedule_(schedule), memory_(memory), writer_(*schedule.graph), sizes_(writer_.sizes()) {}

  std::vector<uint64_t> run() && {
    encode_inputs();
    encode_buffers();
    encode_steps(schedule_);
    commit_state();
    std::vector<runtime::Port> outputs;
    for (const Output& output : source_.outputs()) {
      if (!is_state(output.name)) outputs.push_back({writer_.slots(writer_.slots_of(source_[output.node].shape()))});
    }
    writer_.header().outputs = writer_.table(outputs);
    return std::move(writer_).finish();
  }

 private:
  void commit_state() {
    const Graph& graph = *schedule_.graph;
    for (const Output& output : graph.outputs()) {
      if (!is_state(output.name)) continue;
      const NodeId state = std::ranges::find(graph.inputs(), output.name, &Input::name)->node;
      const std::vector buffers = {schedule_.buffer_of(state), schedule_.buffer_of(output.node)};
      if (buffers[0] != buffers[1]) writer_.add(runtime::kCopy, buffers, {sizes_.slot(bytes_of(graph[state]))});
    }
  }

  /// The input from which the runtime takes the value of `size`, as a phrase.
  std::string source_of(const Size& size) const {
    for (const Input& input : source_.inputs()) {
      if (std::ranges::count(source_[input.node].shape(), size) > 0) return " in input '" + input.name + "'";
    }
    return "";
  }

  void encode_inputs() {
    std::vector<runtime::Port> inputs;
    for (int32_t position = 0; position < source_.inputs().size(); ++position) {
      const Input& input = source_.inputs()[position];
      if (is_state(input.name)) break;
      const Type& type = source_[input.node].type;
      const std::string refusal =
          unmarked(fmt::format("input '{}' must be {}, but its shape is ", input.name, to_string(type))) +
          char{runtime::kGivenShape};
      inputs.push_back({writer_.slots(writer_.slots_of(type.shape)), writer_.table(refusal)});
      for (int axis = 0; axis < type.rank(); ++axis) {
        const Size& size = type.shape[axis];
        const Slot given = sizes_.step(runtime::kSizeExtent, position, axis);
        if (given == sizes_.slot(size)) continue;
        const std::string reason =
            unmarked(", and " + to_string(size)) + " is " + char{runtime::kSecondValue} + unmarked(source_of(size));
        writer_.check({runtime::kEqual, given, sizes_.slot(size), position,
                       writer_.table(size.constant() ? refusal : refusal + reason)});
      }
    }
    writer_.header().inputs = writer_.table(inputs);
  }

  void encode_buffers() {
    std::vector<Slot> starts = {sizes_.slot(0)};
    for (const std::vector<Size>& held : memory_.slots) {
      Slot largest = sizes_.slot(held[0]);
      for (const Size& size : std::span(held).subspan(1))
        largest = sizes_.step(runtime::kSizeMax, largest, sizes_.slot(size));
      starts.push_back(sizes_.step(runtime::kSizeAdd, starts.back(), sizes_.aligned(largest, kBufferAlignment)));
    }
    std::vector<runtime::Buffer> buffers;
    for (const Placement& placement : memory_.placements) {
      const Slot offset =
          placement.space == runtime::kInArena ? starts[placement.index] : sizes_.slot(placement.offset);
      buffers.push_back(
          {placement.space, placement.index, offset, sizes_.slot(placement.is_late() ? 0 : placement.bytes)});
    }
    writer_.header().arena_bytes = starts.back();
    writer_.header().cells = memory_.cells;
    writer_.header().buffers = writer_.table(buffers);
  }

  /// Checks in the open frame those of `pending` whose symbols have values by now.
  void check_requirements(std::vector<const Requirement*>& pending) {
    std::erase_if(pending, [&](const Requirement* requirement) {
      if (!sizes_.can_compute(requirement->left) || !sizes_.can_compute(requirement->right)) return false;
      writer_.check({static_cast<int32_t>(requirement->relation), sizes_.slot(requirement->left),
                     sizes_.slot(requirement->right), 0,
                     writer_.table(marked(requirement->origin, requirement->message))});
      return true;
    });
  }

  void encode_steps(const Schedule& schedule) {
    std::vector<const Requirement*> pending;
    for (const Requirement& requirement : schedule.graph->requirements()) pending.push_back(&requirement);
    check_requirements(pending);
    for (const Step& step : schedule.steps) {
      if (!step.control.valid()) {
        encode_launch(schedule, step);
        continue;
      }
      const Node& node = (*schedule.graph)[step.control];
      for (const Size& symbol : node.control->symbols) sizes_.declare(symbol);
      if (node.op == Op::bind) encode_bind(schedule, node);
      if (node.op == Op::branch) encode_branch(schedule, step, node);
      if (node.op == Op::loop) encode_loop(schedule, step, node);
      check_requirements(pending);
    }
    expect(pending.empty(), "a requirement's symbols are all bound");
  }

  void encode_launch(const Schedule& schedule, const Step& step) {
    const Call& call = step.call;
    std::vector<int32_t> buffers;
    for (const NodeId id : call.arguments) buffers.push_back(schedule.buffers.at(id));
    for (const NodeId id : call.results) {
      buffers.push_back(schedule.buffers.at(id));
      if (memory_.placements[buffers.back()].is_late())
        writer_.add(runtime::kPlace, {buffers.back()}, {sizes_.slot(bytes_of((*schedule.graph)[id]))});
    }
    std::vector<runtime::Table> faults;
    for (const NodeId id : step.needs.faults) faults.push_back(writer_.table(fault_message(call.unit.graph[id])));
    writer_.need_scratch(in_model_terms(call, step.needs.scratch_bytes));
    // A kernel is given the number of threads after its parameters, and is not launched for an empty result.
    Shape parameters = call.parameters;
    parameters.push_back(thread_count());
    const Slot any =
        sizes_.step(runtime::kSizeMin, sizes_.slot(bytes_of((*schedule.graph)[call.results[0]])), sizes_.slot(1));
    const Slot tasks = sizes_.step(runtime::kSizeMultiply, sizes_.slot(in_model_terms(call, step.needs.tasks)), any);
    runtime::Instruction& launch = writer_.add(step.kernel == kNoKernel ? runtime::kAskHost : runtime::kLaunch, buffers,
                                               writer_.slots_of(parameters));
    launch.code = step.kernel;
    launch.step = launches_++;
    launch.tasks = tasks;
    launch.faults = writer_.table(faults);
  }

  void encode_bind(const Schedule& schedule, const Node& node) {
    const std::vector<Slot> symbols = writer_.slots_of(node.control->symbols);
    writer_.add(runtime::kReadSizes, {schedule.buffer_of(node.operands[0])}, symbols);
    writer_.start_frame();
    std::string message = marked(node.origin, node.message);
    std::ranges::replace(message, char{runtime::kFirstValue}, char{runtime::kSecondValue});
    const runtime::Table text = writer_.table(message);
    for (const Slot symbol : symbols) writer_.check({runtime::kAtMost, sizes_.slot(0), symbol, 0, text});
  }

  /// Encodes the block's steps and then `finish`, in frames that nothing after them rests on.
  void encode_block(const Schedule& block, const std::function<void()>& finish) {
    const Slot first = sizes_.end();
    writer_.start_frame();
    encode_steps(block);
    finish();
    sizes_.forget(first);
  }

  void encode_branch(const Schedule& schedule, const Step& step, const Node& node) {
    int32_t jump = writer_.next();
    writer_.add(runtime::kJumpUnless, {schedule.buffer_of(node.operands[0])});
    for (const Schedule& block : step.blocks) {
      encode_block(block, [&] {
        Assignments assignments(node);
        for (size_t position = 0; position < step.call.results.size(); ++position)
          assignments.match((*schedule.graph)[step.call.results[position]].shape(), output_of(block, position).shape());
        assignments.write(writer_);
      });
      const int32_t past_other = writer_.next();
      if (&block == &step.blocks.front()) writer_.add(runtime::kJump);
      writer_.land(std::exchange(jump, past_other));
    }
    writer_.start_frame();
  }

  void encode_loop(const Schedule& schedule, const Step& step, const Node& node) {
    const Graph& graph = *schedule.graph;
    const Schedule& body = step.blocks[0];
    const Size& turn = node.control->symbols[0];
    const size_t carried = carried_count(node);
    const auto current = [&](size_t position) { return body.buffer_of(body.graph->inputs()[position].node); };

    Assignments start(node);
    for (const Size& symbol : node.control->symbols) start.set(symbol, 0);
    for (size_t position = 0; position < carried; ++position) {
      start.match(graph[step.call.results[position]].shape(), graph.operand(node, position).shape());
      writer_.add(runtime::kAlias, {current(position), schedule.buffer_of(node.operands[position])});
    }
    start.write(writer_);
    const int32_t top = writer_.next();
    writer_.add(runtime::kJumpUnlessBelow, {}, writer_.slots_of({turn, node.sizes[0]}));
    if (has_condition(node)) writer_.add(runtime::kJumpUnless, {current(0)});
    encode_block(body, [&] { encode_turn_end(graph, step, node); });
    writer_.add(runtime::kJump).code = top;
    writer_.land(top);
    if (has_condition(node)) writer_.land(top + 1);

    writer_.start_frame();
    for (size_t position = 0; position < step.call.results.size(); ++position) {
      const NodeId result = step.call.results[position];
      const int32_t source = position < carried ? current(position) : step.stacks[position - carried];
      writer_.add(runtime::kCopy, {schedule.buffers.at(result), source}, {sizes_.slot(bytes_of(graph[result]))});
    }
  }

  void encode_turn_end(const Graph& graph, const Step& step, const Node& node) {
    const Schedule& body = step.blocks[0];
    const Size& turn = node.control->symbols[0];
    const size_t carried = carried_count(node);
    Assignments next(node);
    next.set(turn, turn + 1);
    // What is stacked may be a carried value as this turn found it, so that comes first.
    for (size_t position = step.call.results.size(); position-- > 0;) {
      const Node& output = output_of(body, position);
      const int32_t buffer = body.buffer_of(body.graph->outputs()[position].node);
      const std::span<const Size> shape = graph[step.call.results[position]].shape();
      next.match(shape.subspan(position < carried ? 0 : 1), output.shape());
      if (position < carried) {
        writer_.add(runtime::kRotate, {body.buffer_of(body.graph->inputs()[position].node), buffer});
      } else {
        writer_.add(runtime::kAppend, {step.stacks[position - carried], buffer},
                    writer_.slots_of({turn * bytes_of(output), bytes_of(output)}));
      }
    }
    next.write(writer_);
  }

  const Graph& source_;
  const Schedule& schedule_;
  const MemoryPlan& memory_;
  PlanWriter writer_;
  SizeProgram& sizes_;
  int32_t launches_ = 0;
};

}  // namespace

std::vector<uint64_t> encode_plan(const Graph& source, const Schedule& schedule, const MemoryPlan& memory) {
  return Encoder(source, schedule, memory).run();
}

}  // namespace tenon
