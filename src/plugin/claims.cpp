#include "plugin/claims.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "ir/external.h"
#include "ir/rewrite.h"
#include "ops/routine.h"
#include "plugin/c_graph.h"
#include "support/error.h"

namespace tenon {
namespace {

using BackendRef = std::shared_ptr<const tenon_backend>;

/// Nodes without operands go with whichever region reads them. The others here hold what a `tenon_node` cannot show.
bool can_be_claimed(const Node& node) {
  return !node.operands.empty() && node.op < Op::external && node.op != Op::check && !node.body &&
         !(node.op == Op::call && node.composite > Composite::conv);
}

/// The claimed nodes in regions. A region grows until a node outside it reads one of its values, so it can run as one
/// step at the place of its last node.
class Regions {
 public:
  Regions(const Graph& graph, const tenon_backend& backend) : region_of_(graph.size(), kNone) {
    const GraphView view(graph, GraphView::Constants::hidden);
    const tenon_graph shown = view.get();
    const std::vector<bool> live = live_nodes(graph);
    for (int32_t index = 0; index < graph.size(); ++index) {
      const Node& node = graph[{index}];
      if (!live[index]) continue;
      if (can_be_claimed(node) && backend.claims(backend.context, &shown, index) != 0) join({index}, node);
      for (const NodeId operand : node.operands) {
        const int region = region_of_[operand.index];
        if (region != kNone && region != region_of_[index]) regions_[region].is_closed = true;
      }
    }
    for (Region& region : regions_) std::ranges::sort(region.nodes, [](NodeId a, NodeId b) { return a < b; });
  }

  bool empty() const { return regions_.empty(); }
  /// The nodes of the region that `id` is in, in order; or null.
  const std::vector<NodeId>* around(NodeId id) const {
    return region_of_[id.index] == kNone ? nullptr : &regions_[region_of_[id.index]].nodes;
  }

 private:
  static constexpr int kNone = -1;
  struct Region {
    std::vector<NodeId> nodes;
    bool is_closed = false;
  };

  void join(NodeId id, const Node& node) {
    int joined = region_of_[id.index] = static_cast<int>(regions_.size());
    regions_.push_back({{id}});
    for (const NodeId operand : node.operands) {
      int other = region_of_[operand.index];
      if (other == kNone || other == joined || regions_[other].is_closed) continue;
      if (regions_[other].nodes.size() > regions_[joined].nodes.size()) std::swap(other, joined);
      for (const NodeId member : std::exchange(regions_[other].nodes, {})) {
        region_of_[member.index] = joined;
        regions_[joined].nodes.push_back(member);
      }
    }
  }

  std::vector<int> region_of_;
  std::vector<Region> regions_;
};

/// A region as a graph of its own, and the nodes that its inputs and outputs stand for.
struct Cut {
  Graph graph;
  std::vector<NodeId> inputs;
  std::vector<NodeId> outputs;
};

Cut cut_out(const Graph& graph, const std::vector<NodeId>& nodes, const std::vector<bool>& is_read_outside) {
  Cut cut;
  std::map<NodeId, NodeId> counterparts;
  for (const NodeId id : nodes) {
    Node node = graph[id];
    for (NodeId& operand : node.operands) {
      const auto [entry, is_new] = counterparts.emplace(operand, NodeId{});
      const Node& source = graph[operand];
      if (is_new && source.operands.empty() && source.op != Op::input) {
        entry->second = cut.graph.add(source);
      } else if (is_new) {
        entry->second = cut.graph.add_input("", source.type);
        cut.inputs.push_back(operand);
      }
      operand = entry->second;
    }
    counterparts[id] = cut.graph.add(std::move(node));
    if (!is_read_outside[id.index]) continue;
    cut.graph.add_output("", counterparts[id]);
    cut.outputs.push_back(id);
  }
  return cut;
}

/// A region that a back end has compiled.
class Program {
 public:
  Program(BackendRef backend, const Graph& region)
      : backend_(std::move(backend)), view_(region, GraphView::Constants::shown) {
    if (backend_->compile == nullptr) return;
    const tenon_graph shown = view_.get();
    tenon_error error{};
    check(backend_->compile(backend_->context, &shown, &program_, &error), error);
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() {
    if (backend_->release != nullptr) backend_->release(backend_->context, program_);
  }

  const Shape& sizes() const { return view_.sizes(); }

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes, std::span<Tensor> results) const {
    std::vector<void*> outputs;
    for (Tensor& result : results) outputs.push_back(result.mutable_data());
    view_.visit_run(inputs, sizes, [&](const tenon_graph& region) {
      tenon_error error{};
      check(backend_->run(backend_->context, program_, &region, outputs.data(), &error), error);
    });
  }

 private:
  void check(tenon_status status, const tenon_error& error) const {
    try {
      check_status(status, error);
    } catch (const Error& fault) {
      fail("the back end '{}' failed: {}", backend_->name, fault.what());
    }
  }

  BackendRef backend_;
  GraphView view_;
  void* program_ = nullptr;
};

/// Appends the call that stands for a region, and sets the counterparts of the nodes that it gives.
void replace(Rewriting& rewriting, const BackendRef& backend, const std::vector<NodeId>& nodes, const Cut& cut) {
  std::shared_ptr<const Program> program;
  try {
    program = std::make_shared<const Program>(backend, cut.graph);
  } catch (const Error& error) {
    throw Error(locate(rewriting.to.current_origin, error.what()));
  }
  Routine routine{.name = backend->name, .compute = std::bind_front(&Program::run, program), .backend = backend->name};
  for (const NodeId id : nodes) {
    if (!rewriting.from[id].is_view()) routine.operations.push_back(name_of(rewriting.from[id]));
  }
  std::vector<Value> inputs;
  for (const NodeId id : cut.inputs) inputs.push_back({&rewriting.to, rewriting.counterparts[id.index]});
  std::vector<Type> types;
  for (const NodeId id : cut.outputs) types.push_back(rewriting.from[id].type);
  const std::vector<Value> results = call_routine(rewriting.to, std::move(routine), inputs, program->sizes(), types);
  for (size_t at = 0; at < results.size(); ++at) rewriting.counterparts[cut.outputs[at].index] = results[at].id;
}

Graph claim_for(const Graph& graph, const BackendRef& backend) {
  const Regions regions(graph, *backend);
  if (regions.empty()) return graph;
  std::vector<bool> is_read_outside(graph.size());
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  for (NodeId id{0}; id.index < graph.size(); ++id.index) {
    is_read_outside[id.index] =
        std::ranges::any_of(users[id.index], [&](NodeId user) { return regions.around(user) != regions.around(id); });
  }
  for (const Output& output : graph.outputs()) is_read_outside[output.node.index] = true;
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    const std::vector<NodeId>* nodes = regions.around(id);
    if (nodes == nullptr) return rewriting.to.add(rewriting.carry(id));
    if (id == nodes->back()) replace(rewriting, backend, *nodes, cut_out(graph, *nodes, is_read_outside));
    return rewriting.counterparts[id.index];
  });
}

}  // namespace

bool is_claimed(const Node& node) { return node.external && !node.external->backend.empty(); }

Graph claim_regions(const Graph& graph, const Plugins& plugins) {
  Graph result = graph;
  for (const std::shared_ptr<const Plugin>& plugin : plugins) {
    const tenon_plugin& contents = plugin->contents();
    for (const tenon_backend& backend : std::span(contents.backends, contents.backend_count))
      result = claim_for(result, {plugin, &backend});
  }
  return result;
}

}  // namespace tenon
