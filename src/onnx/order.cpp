#include "onnx/order.h"

#include <set>
#include <unordered_map>

#include "support/error.h"

namespace tenon::onnx {
namespace {

/// Stands for the node that defines an input or an initializer.
constexpr int kGiven = -1;

using Definers = std::unordered_map<std::string_view, int>;

Definers definers_in(const GraphProto& graph) {
  Definers definers(graph.nodes.size() + graph.initializers.size());
  for (const TensorProto& initializer : graph.initializers) {
    if (!definers.emplace(initializer.name, kGiven).second) fail("two initializers are named '{}'", initializer.name);
  }
  for (const ValueInfoProto& input : graph.inputs) definers.emplace(input.name, kGiven);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string_view name : graph.nodes[index].outputs) {
      if (name.empty() || definers.emplace(name, index).second) continue;
      fail("{}: its output '{}' is already defined", label_of(graph.nodes[index]), name);
    }
  }
  return definers;
}

/// An order in which each node follows its `sources`, by depth-first search.
std::vector<int> sorted(const std::vector<NodeProto>& nodes, std::vector<std::vector<int>> sources) {
  enum class State : uint8_t { unseen, open, placed };
  std::vector<State> states(nodes.size());
  std::vector<int> order;
  std::vector<int> path;
  for (int root = 0; root < std::ssize(nodes); ++root) {
    if (states[root] == State::unseen) path.push_back(root);
    while (!path.empty()) {
      const int index = path.back();
      states[index] = State::open;
      if (sources[index].empty()) {
        states[index] = State::placed;
        order.push_back(index);
        path.pop_back();
        continue;
      }
      const int source = sources[index].back();
      sources[index].pop_back();
      if (states[source] == State::open)
        fail("{}: it lies on a cycle: it needs its own output", label_of(nodes[source]));
      if (states[source] == State::unseen) path.push_back(source);
    }
  }
  return order;
}

}  // namespace

void put_in_order(GraphProto& graph) {
  const Definers definers = definers_in(graph);
  std::set<std::string_view> captures;
  std::vector<std::vector<int>> sources(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const auto read = [&](std::string_view name) {
      if (name.empty()) return;
      const auto found = definers.find(name);
      if (found == definers.end()) {
        captures.insert(name);
      } else if (found->second != kGiven) {
        sources[index].push_back(found->second);
      }
    };
    for (const std::string_view name : graph.nodes[index].inputs) read(name);
    for (const AttributeProto& attribute : graph.nodes[index].attributes) {
      if (!attribute.graph) continue;
      for (const std::string_view name : attribute.graph->captures) read(name);
    }
  }
  for (const ValueInfoProto& output : graph.outputs) {
    if (!definers.contains(output.name)) captures.insert(output.name);
  }
  graph.captures.assign(captures.begin(), captures.end());

  std::vector<NodeProto> nodes;
  nodes.reserve(graph.nodes.size());
  for (const int index : sorted(graph.nodes, std::move(sources))) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
}

}  // namespace tenon::onnx
