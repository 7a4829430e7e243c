#include "plan/encode.h"

#include <algorithm>
#include <cstring>

#include "plan/size_program.h"
#include "support/error.h"

namespace tenon {
namespace {

using runtime::SizeStep;
using runtime::Slot;

/// `text`, which may hold a user's names, without anything that the runtime would take for a mark.
std::string unmarked(std::string text) {
  std::ranges::replace_if(text, [](unsigned char character) { return character <= runtime::kGivenShape; }, '?');
  return text;
}

/// A message in the form of a requirement's, located and with the runtime's marks.
std::string marked(const Origin& origin, const std::string& message) {
  std::string text = unmarked(message);
  for (const auto& [mark, value] : {std::pair("{0}", runtime::kFirstValue), std::pair("{1}", runtime::kSecondValue)}) {
    if (const size_t at = text.find(mark); at != std::string::npos) text.replace(at, 3, 1, value);
  }
  return locate(origin ? std::make_shared<Source>(Source{unmarked(origin->label), unmarked(origin->context)}) : nullptr,
                text);
}

std::string fault_message(const Node& node) {
  if (node.op == Op::check) return unmarked(locate(node.origin, node.message));
  return marked(node.origin,
                node.op == Op::map ? "integer division by zero" : "index {0} is out of range for an axis of size {1}");
}

class Encoder {
 public:
  Encoder(const Graph& source, const Graph& graph, const MemoryPlan& memory)
      : source_(source), graph_(graph), memory_(memory), sizes_(graph) {}

  std::vector<uint64_t> run(const std::vector<Launch>& launches) {
    encode_ports();
    encode_buffers();
    std::vector<runtime::Step> steps;
    header_.scratch_bytes = sizes_.slot(runtime::kLeastScratch);
    for (const Launch& launch : launches) steps.push_back(encode_step(launch));
    header_.scratch_bytes = sizes_.aligned(header_.scratch_bytes, kBufferAlignment);
    header_.steps = table(steps);
    header_.sizes = table(sizes_.steps());
    std::memcpy(words_.data(), &header_, sizeof header_);
    return std::move(words_);
  }

 private:
  template <typename Range>
  runtime::Table<typename Range::value_type> table(const Range& records) {
    const size_t first = words_.size();
    const size_t bytes = records.size() * sizeof(typename Range::value_type);
    words_.resize(first + (bytes + 7) / 8);
    if (words_.size() > UINT32_MAX / 8) fail("the model's plan would be larger than 4 GiB");
    if (bytes > 0) std::memcpy(words_.data() + first, records.data(), bytes);
    return {static_cast<uint32_t>(first * 8), static_cast<uint32_t>(records.size())};
  }

  runtime::Table<Slot> slots(const std::vector<Size>& sizes) {
    std::vector<Slot> result;
    for (const Size& size : sizes) result.push_back(sizes_.slot(size));
    header_.most_sizes = std::max<uint32_t>(header_.most_sizes, result.size());
    return table(result);
  }

  /// The input from which the runtime takes the value of `size`, as a phrase.
  std::string source_of(const Size& size) const {
    for (const Input& input : graph_.inputs()) {
      if (std::ranges::count(graph_[input.node].shape(), size) > 0) return " in input '" + input.name + "'";
    }
    return "";
  }

  void encode_ports() {
    std::vector<runtime::Port> inputs;
    std::vector<runtime::Check> checks;
    for (int32_t position = 0; position < graph_.inputs().size(); ++position) {
      const Input& input = source_.inputs()[position];
      const Type& type = source_[input.node].type;
      const std::string refusal =
          unmarked(fmt::format("input '{}' must be {}, but its shape is ", input.name, to_string(type))) +
          runtime::kGivenShape;
      inputs.push_back({slots(type.shape), table(refusal)});
      for (int axis = 0; axis < type.rank(); ++axis) {
        const Size& size = type.shape[axis];
        const Slot given = sizes_.step(SizeStep::extent, position, axis);
        if (given == sizes_.slot(size)) continue;
        const std::string reason =
            unmarked(", and " + to_string(size)) + " is " + runtime::kSecondValue + unmarked(source_of(size));
        checks.push_back({runtime::Check::equal, given, sizes_.slot(size), position,
                          table(size.constant() ? refusal : refusal + reason)});
      }
    }
    for (const Requirement& requirement : graph_.requirements()) {
      checks.push_back({static_cast<runtime::Check::Relation>(requirement.relation), sizes_.slot(requirement.left),
                        sizes_.slot(requirement.right), 0, table(marked(requirement.origin, requirement.message))});
    }
    std::vector<runtime::Port> outputs;
    for (const Output& output : source_.outputs()) outputs.push_back({slots(source_[output.node].shape())});
    header_.inputs = table(inputs);
    header_.outputs = table(outputs);
    header_.checks = table(checks);
  }

  void encode_buffers() {
    std::vector<Slot> starts = {sizes_.slot(0)};
    for (const std::vector<Size>& held : memory_.slots) {
      Slot largest = sizes_.slot(held[0]);
      for (const Size& size : std::span(held).subspan(1))
        largest = sizes_.step(SizeStep::max, largest, sizes_.slot(size));
      starts.push_back(sizes_.step(SizeStep::add, starts.back(), sizes_.aligned(largest, kBufferAlignment)));
    }
    header_.arena_bytes = starts.back();
    std::vector<runtime::Buffer> buffers;
    for (const auto& [id, placement] : memory_.placements) {
      buffer_numbers_[id] = static_cast<int32_t>(buffers.size());
      const Slot offset =
          placement.space == runtime::Buffer::arena ? starts[placement.index] : sizes_.slot(placement.offset);
      buffers.push_back({placement.space, placement.index, offset, sizes_.slot(placement.bytes)});
    }
    header_.buffers = table(buffers);
  }

  runtime::Step encode_step(const Launch& launch) {
    const Call& call = *launch.call;
    std::vector<int32_t> buffers;
    for (const std::vector<NodeId>* nodes : {&call.arguments, &call.results}) {
      for (const NodeId id : *nodes) buffers.push_back(buffer_numbers_.at(id));
    }
    header_.most_buffers = std::max<uint32_t>(header_.most_buffers, buffers.size());
    std::vector<runtime::Text> faults;
    for (const NodeId id : launch.needs.faults) faults.push_back(table(fault_message(call.unit.graph[id])));
    if (const Slot scratch = sizes_.slot(in_model_terms(call, launch.needs.scratch_bytes));
        scratches_.insert(scratch).second) {
      header_.scratch_bytes = sizes_.step(SizeStep::max, header_.scratch_bytes, scratch);
    }
    // A kernel is given the number of threads after its parameters, and is not launched for an empty result.
    std::vector<Size> parameters = call.parameters;
    parameters.push_back(thread_count());
    const Slot any =
        sizes_.step(SizeStep::min, sizes_.slot(memory_.placements.at(call.results[0]).bytes), sizes_.slot(1));
    const Slot tasks = sizes_.step(SizeStep::multiply, sizes_.slot(in_model_terms(call, launch.needs.tasks)), any);
    return {launch.kernel, tasks, table(buffers), slots(parameters), table(faults)};
  }

  const Graph& source_;
  const Graph& graph_;
  const MemoryPlan& memory_;
  SizeProgram sizes_;
  runtime::PlanHeader header_;
  std::vector<uint64_t> words_ = std::vector<uint64_t>((sizeof header_ + 7) / 8);
  std::map<NodeId, int32_t> buffer_numbers_;
  std::set<Slot> scratches_;
};

}  // namespace

std::vector<uint64_t> encode_plan(const Graph& source, const Graph& graph, const std::vector<Launch>& launches,
                                  const MemoryPlan& memory) {
  return Encoder(source, graph, memory).run(launches);
}

}  // namespace tenon
