#include "plan/memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/block.h"
#include "ir/external.h"
#include "ir/print.h"
#include "ir/state.h"
#include "plan/in_place.h"
#include "plan/state.h"

namespace tenon {
namespace {

/// Hands out the arena's slots.
class Arena {
 public:
  explicit Arena(std::vector<std::vector<Size>>& slots) : slots_(slots) {}

  /// The free slot that fits best at typical sizes, else the largest, else a new one. Among equals it is the one
  /// freed last, which is the likeliest to be in cache.
  int take(const Size& bytes) {
    const double needed = estimate(bytes);
    if (free_.empty()) {
      slots_.push_back({bytes});
      capacities_.push_back(needed);
      return static_cast<int>(slots_.size()) - 1;
    }
    const auto fitting = free_.lower_bound(needed);
    const auto chosen = std::prev(fitting == free_.end() ? fitting : free_.upper_bound(fitting->first));
    const int slot = free_.extract(chosen).mapped();
    std::vector<Size>& sizes = slots_[slot];
    if (std::ranges::find(sizes, bytes) == sizes.end()) sizes.push_back(bytes);
    capacities_[slot] = std::max(capacities_[slot], needed);
    return slot;
  }

  void give_back(int slot) { free_.emplace(capacities_[slot], slot); }

 private:
  std::vector<std::vector<Size>>& slots_;
  std::vector<double> capacities_;
  std::multimap<double, int> free_;
};

/// Text that is the same for two weights just if they are made in one way from the same data.
std::string recipe_of(const Graph& graph, const Node& node) {
  std::string text = fmt::format("{} {} {}{}{}(", name_of(node), static_cast<const void*>(node.tensor.data()),
                                 to_string(node.type), to_string(shape_of(node.integers)), to_string(node.sizes));
  if (node.body) text += print(*node.body, {.origins = false});
  if (node.op == Op::fill) text += to_string(node.scalar);
  for (const NodeId operand : node.operands) text += recipe_of(graph, graph[operand]);
  return text + ")";
}

class Planner {
 public:
  explicit Planner(Reuse reuse) : reuse_(reuse) {}

  MemoryPlan run(Schedule& schedule) && {
    const Graph& graph = *schedule.graph;
    const StateLayout state = state_layout(graph);
    for (int position = 0; position < graph.inputs().size(); ++position) {
      const Input& input = graph.inputs()[position];
      const Size bytes = bytes_of(graph[input.node]);
      schedule.buffers[input.node] = is_state(input.name)
                                         ? add({runtime::kInState, 0, state.offsets.at(input.name), bytes})
                                         : add({runtime::kInInput, position, 0, bytes});
    }
    for (int position = 0; position < graph.outputs().size(); ++position) {
      const NodeId id = storage_of(graph, graph.outputs()[position].node);
      if (!is_state(graph.outputs()[position].name))
        schedule.buffers[id] = add({runtime::kInOutput, position, 0, bytes_of(graph[id])});
    }
    place_steps(schedule, /*in_block=*/false);
    memory_.cells = static_cast<int>(cell_sizes_.size());
    return std::move(memory_);
  }

 private:
  int32_t add(Placement placement) {
    memory_.placements.push_back(std::move(placement));
    return static_cast<int32_t>(memory_.placements.size()) - 1;
  }

  int32_t take_cell(const Size& bytes) { return add({runtime::kInCell, cells_.take(bytes), 0, bytes}); }

  void release(int32_t buffer) {
    const Placement& placement = memory_.placements[buffer];
    if (reuse_ == Reuse::yes) (placement.space == runtime::kInCell ? cells_ : arena_).give_back(placement.index);
  }

  void place_weight(Schedule& schedule, NodeId id) {
    const Node& node = (*schedule.graph)[id];
    const auto [known, is_new] = weights_.try_emplace(recipe_of(*schedule.graph, node));
    if (is_new) {
      known->second = add({runtime::kInWeights, 0, memory_.weight_bytes, bytes_of(node)});
      memory_.weights.push_back({schedule.graph, id, memory_.weight_bytes});
      memory_.weight_bytes = round_up(bytes_of(node) + memory_.weight_bytes, kBufferAlignment).constant().value();
    }
    schedule.buffers[id] = known->second;
  }

  /// Places what has no buffer yet, and frees it after its last reader.
  void place_steps(Schedule& schedule, bool in_block) {
    std::map<NodeId, const Step*> last_reader;
    for (const Step& step : schedule.steps) {
      for (const NodeId argument : step.call.arguments) last_reader[argument] = &step;
    }
    for (const Output& output : schedule.graph->outputs())
      last_reader[storage_of(*schedule.graph, output.node)] = nullptr;
    std::set<NodeId> own;
    std::map<NodeId, NodeId> overwritten;
    if (reuse_ == Reuse::yes) overwritten = overwritten_values(schedule);
    for (Step& step : schedule.steps) {
      for (const NodeId id : step.call.results) {
        if (step.call.unit.in_place) schedule.buffers[id] = schedule.buffers.at((*schedule.graph)[id].operands[0]);
        if (const Node& node = (*schedule.graph)[id]; is_completion(node)) {
          schedule.buffers[id] = schedule.buffers.at(node.operands[0]);
          if (own.erase(node.operands[0]) > 0) own.insert(id);
          last_reader.emplace(id, &step);
        }
        if (schedule.buffers.contains(id)) continue;
        if (const auto old = overwritten.find(id); old != overwritten.end()) {
          schedule.buffers[id] = schedule.buffers.at(old->second);
          if (own.erase(old->second) > 0) own.insert(id);
          last_reader.emplace(id, &step);
          continue;
        }
        const Size bytes = bytes_of((*schedule.graph)[id]);
        const bool is_late = in_block || step.control.valid() || depends_on_data(bytes);
        schedule.buffers[id] = is_late ? take_cell(bytes) : add({runtime::kInArena, arena_.take(bytes), 0, bytes});
        own.insert(id);
        last_reader.emplace(id, &step);
      }
      for (const NodeId id : step.call.arguments) {
        if (!schedule.buffers.contains(id)) place_weight(schedule, id);
      }
      for (size_t block = 0; block < step.blocks.size(); ++block) place_block(schedule, step, block);
      for (const std::vector<NodeId>* nodes : {&step.call.arguments, &step.call.results}) {
        for (const NodeId id : *nodes) {
          if (last_reader[id] == &step && own.erase(id) > 0) release(schedule.buffers[id]);
        }
      }
    }
  }

  /// A branch writes its results where they stay. A loop has two cells for each carried value, which swap each turn.
  void place_block(const Schedule& outer, Step& step, size_t number) {
    const Node& node = (*outer.graph)[step.control];
    Schedule& block = step.blocks[number];
    const Graph& graph = *block.graph;
    const size_t carried = node.op == Op::loop ? carried_count(node) : 0;
    std::vector<int32_t> held;
    const auto hold = [&](NodeId id) { return held.emplace_back(take_cell(bytes_of(graph[id]))); };
    for (size_t position = 0; position < graph.inputs().size(); ++position) {
      const NodeId id = graph.inputs()[position].node;
      block.buffers[id] = position < carried ? hold(id) : outer.buffer_of(block_operands(node, number)[position]);
    }
    for (size_t position = 0; position < graph.outputs().size(); ++position) {
      const NodeId id = storage_of(graph, graph.outputs()[position].node);
      if (is_weight(graph, id)) {
        place_weight(block, id);
      } else if (!block.buffers.contains(id)) {
        block.buffers[id] = node.op == Op::branch ? outer.buffers.at(step.call.results[position]) : hold(id);
      }
      if (node.op == Op::loop && position >= carried) step.stacks.push_back(hold(id));
    }
    place_steps(block, /*in_block=*/true);
    for (const int32_t buffer : held) release(buffer);
  }

  Reuse reuse_;
  MemoryPlan memory_;
  Arena arena_{memory_.slots};
  std::vector<std::vector<Size>> cell_sizes_;
  Arena cells_{cell_sizes_};
  std::map<std::string, int32_t> weights_;
};

}  // namespace

MemoryPlan plan_memory(Schedule& schedule, Reuse reuse) { return Planner(reuse).run(schedule); }

std::string describe(const Placement& placement) {
  constexpr std::string_view kSpaces[] = {"input", "weights at", "state at", "arena slot", "output", "cell"};
  return fmt::format("{} {}", kSpaces[placement.space],
                     placement.space == runtime::kInWeights || placement.space == runtime::kInState ? placement.offset
                                                                                                    : placement.index);
}

std::string print(const Schedule& schedule, const MemoryPlan& memory) {
  std::string text;
  for (const auto& [id, buffer] : schedule.buffers) {
    const Placement& placement = memory.placements[buffer];
    text += fmt::format("%{}: {}, {} bytes\n", id.index, describe(placement), to_string(placement.bytes));
  }
  return text;
}

Size arena_bytes(const MemoryPlan& memory) {
  Size total = 0;
  for (const std::vector<Size>& sizes : memory.slots) {
    Size largest = 0;
    for (const Size& size : sizes) largest = max(largest, size);
    total = total + largest;
  }
  return total;
}

}  // namespace tenon
