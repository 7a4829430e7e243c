#include "plan/memory.h"

#include <fmt/core.h>

#include <algorithm>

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

}  // namespace

MemoryPlan plan_memory(const Graph& graph, const std::vector<Call>& calls, Reuse reuse) {
  using runtime::Buffer;
  MemoryPlan memory;
  const auto bytes_of = [&](NodeId id) { return product(graph[id].shape()) * size_of(graph[id].type.dtype); };
  for (int position = 0; position < graph.outputs().size(); ++position) {
    const NodeId id = storage_of(graph, graph.outputs()[position].node);
    memory.placements[id] = {Buffer::output, position, 0, bytes_of(id)};
  }
  std::map<NodeId, const Call*> last_reader;
  for (const Call& call : calls) {
    for (const NodeId argument : call.arguments) last_reader[argument] = &call;
  }

  Arena arena(memory.slots);
  for (const Call& call : calls) {
    for (const NodeId id : call.results) {
      if (!memory.placements.contains(id))
        memory.placements[id] = {Buffer::arena, arena.take(bytes_of(id)), 0, bytes_of(id)};
    }
    for (const NodeId id : call.arguments) {
      if (const auto placed = memory.placements.find(id); placed != memory.placements.end()) {
        const bool ends = placed->second.space == Buffer::arena && last_reader[id] == &call;
        if (ends && reuse == Reuse::yes) arena.give_back(placed->second.index);
      } else if (graph[id].op == Op::input) {
        memory.placements[id] = {Buffer::input, graph[id].axis(), 0, bytes_of(id)};
      } else {
        memory.placements[id] = {Buffer::weights, 0, memory.weight_bytes, bytes_of(id)};
        memory.weight_bytes = round_up(bytes_of(id) + memory.weight_bytes, kBufferAlignment).constant().value();
      }
    }
  }
  return memory;
}

std::string describe(const Placement& placement) {
  constexpr std::string_view kSpaces[] = {"input", "output", "weights at", "arena slot"};
  return fmt::format("{} {}", kSpaces[placement.space],
                     placement.space == runtime::Buffer::weights ? placement.offset : placement.index);
}

std::string print(const MemoryPlan& memory) {
  std::string text;
  for (const auto& [id, placement] : memory.placements) {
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
