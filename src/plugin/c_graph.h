// A graph as a plugin's back end sees it.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "plugin/c_values.h"
#include "plugin/plugin.h"

namespace tenon {

/// A `tenon_graph`, with the memory that it points into. Its nodes have the numbers that they have in the graph.
class GraphView {
 public:
  /// Whether constants show their data, of which the view then holds a copy.
  enum class Constants : uint8_t { hidden, shown };

  GraphView(const Graph& graph, Constants constants);
  GraphView(const GraphView&) = delete;
  GraphView& operator=(const GraphView&) = delete;

  tenon_graph get() const { return with_nodes(nodes_); }
  /// The sizes that the view has handles for.
  const Shape& sizes() const { return handles_.sizes(); }
  /// Shows `visit` the graph of a run, which has these inputs and these values for `sizes()`.
  void visit_run(std::span<const Tensor> inputs, std::span<const int64_t> values,
                 const std::function<void(const tenon_graph&)>& visit) const;

 private:
  struct Parts {
    std::string operation;
    std::string function;
    Origin origin;
    std::vector<int32_t> operands;
    std::vector<int64_t> integers;
    std::vector<int64_t> sizes;
    std::vector<const char*> hints;
    Tensor tensor;
  };

  tenon_node convert(const Node& node, Constants constants);
  tenon_graph with_nodes(const std::vector<tenon_node>& nodes) const;

  SizeHandles handles_;
  std::deque<Parts> parts_;
  std::vector<tenon_node> nodes_;
  std::vector<int32_t> inputs_;
  std::vector<int32_t> outputs_;
};

}  // namespace tenon
