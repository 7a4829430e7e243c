// The statements of one function, which computes some nodes of a graph from others.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "backend/torch/module.h"
#include "ir/graph.h"

namespace tenon::torch {

/// Goes from the results back, so that only what an expression asks for is written. A short expression with one reader
/// is written inside it, and a variable is used again once its tensor is no longer needed, which frees the memory.
class Body : public SizeWriter {
 public:
  using Writer = std::function<std::string(Body&)>;

  /// `users` is `users_of(graph)`.
  Body(Module& module, const Graph& graph, const std::vector<std::vector<NodeId>>& users);

  /// Makes the node a parameter, should it be read.
  void give(NodeId id, std::string name);
  /// Has `write` give the node's expression, on a line of its own under `remark`.
  void delegate(NodeId id, std::string remark, Writer write);

  /// What stands for the node's tensor in an expression. It has just the node's shape.
  std::string tensor(NodeId id);
  /// What stands for a weight.
  std::string weight(Tensor tensor);
  /// The node, or an input of its type if it is given or delegated and so cannot be looked into.
  const Node& node(NodeId id) const;
  /// Whether just one node reads the node, and it is no output.
  bool is_private(NodeId id) const;
  Module& module() const { return module_; }

  struct Code {
    std::string statements;          ///< They end by returning the results.
    std::vector<NodeId> parameters;  ///< The given nodes that they read.
  };
  /// The code for the results, of which there is at least one. It can be asked for once.
  Code write(const std::vector<NodeId>& results);

 private:
  struct Statement {
    std::string code;
    std::string remark;
    int readers = 0;
    NodeId reader;
  };

  void inline_short_statements();
  std::string name_variables();
  std::string name_weights(std::string_view code);

  Module& module_;
  const Graph& graph_;
  const std::vector<std::vector<NodeId>>& users_;
  std::map<NodeId, Node> closed_;
  std::map<NodeId, std::string> given_;
  std::map<NodeId, std::pair<std::string, Writer>> delegated_;
  std::map<NodeId, Statement> statements_;
  std::set<NodeId> parameters_;
  std::vector<Tensor> weights_;
  NodeId current_;
};

/// The name of a function that applies `formula`, a graph of scalar maps, to tensors.
std::string formula_function(Module& module, const Graph& formula, const std::string& name);

/// The source line or the node that the origin names, for a comment.
std::string remark_of(const Origin& origin);

}  // namespace tenon::torch
