// The walk over a model's nodes, which inlines subgraphs and functions into one graph.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>

#include "onnx/call.h"
#include "onnx/knowledge.h"
#include "onnx/tensors.h"
#include "ops/custom.h"

namespace tenon::onnx {

/// The newest version of the default domain whose meaning the operators know.
constexpr int64_t kNewestOpset = 27;
/// The most nodes, of the model or of the graph, that inlining and unrolling may come to.
constexpr int64_t kMaxNodes = 1'000'000;

/// What the nodes of one graph, subgraph or function body can see.
struct Scope {
  const Scope* parent = nullptr;  ///< The enclosing graph's. A function body has none.
  const Opsets* opsets = nullptr;
  const Attributes* arguments = nullptr;  ///< The attributes given to the enclosing function.
  int depth = 0;
  std::string context;  ///< The notes that lead from here out to the main graph.
  std::unordered_map<std::string_view, Datum> values;
};

/// Writes one model into a graph.
class Importer {
 public:
  Importer(const ModelProto& model, Storage& storage, const CustomOperators& custom, Graph& graph);

  /// Throws an `Error` that lists every operator which the model uses and Tenon lacks.
  void check_operators() const;
  /// Defines those initializers of `body` that no input has replaced.
  void define_initializers(const GraphProto& body, Scope& scope);
  /// Adds a node to the graph, and its outputs to `scope`.
  void import_node(const NodeProto& node, Scope& scope);
  /// Adds the nodes of `body` applied to `arguments` in the new scope `scope`, and gives its outputs.
  Results inline_graph(const GraphProto& body, Scope scope, const Results& arguments);

  Graph& graph() { return graph_; }
  Storage& storage() { return storage_; }
  Knowledge& knowledge() { return knowledge_; }

 private:
  const FunctionProto* find_function(const NodeProto& node) const;
  Results apply(const NodeProto& node, const Scope& scope);
  Results call_function(const FunctionProto& function, const NodeProto& node, const Scope& scope, Results inputs);
  void count_step();

  const ModelProto& model_;
  Storage& storage_;
  const CustomOperators& custom_;
  Graph& graph_;
  Knowledge knowledge_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
  int64_t steps_ = 0;
};

/// What `name` stands for in a scope or in those around it.
const Datum& look_up(std::string_view name, const Scope& innermost);

/// Runs `step`, marking what it adds to the graph, and any error that it throws, with `source`.
void with_origin(Graph& graph, Source source, const std::function<void()>& step);

/// The context of what is inlined for `node`, which lies in `scope`.
std::string context_within(const NodeProto& node, const Scope& scope);

}  // namespace tenon::onnx
