// Computing the fused nodes of a unit one element at a time.
#pragma once

#include <functional>
#include <map>

#include "backend/mlir/scalars.h"
#include "backend/mlir/writer.h"
#include "ir/index_map.h"

namespace tenon::mlir {

/// Adds what happens unless `holds`, which is the fault of a node. An index's fault shows it and the axis's size.
using FaultHandler = std::function<void(const Ssa& holds, NodeId culprit, const Ssas& shown)>;

/// A node's value as a whole tensor, whose element type may be wider than the node's.
struct Stored {
  Ssa tensor;
  Type type;
};

class Elements {
 public:
  Elements(Writer& writer, const Graph& graph, Fidelity fidelity, FaultHandler on_fault)
      : w_(writer), graph_(graph), fidelity_(fidelity), on_fault_(std::move(on_fault)) {}

  /// The node's element at `position`.
  Ssa at(NodeId id, const Position& position);
  /// What `found` gives for the position in the data that a gather or a scatter visits at `position`; or, if an index
  /// is out of range, a fault and what `missing` gives. The node's indices start at its operand `first`.
  Ssa at_indexed(NodeId id, const Position& position, size_t first, const std::function<Ssa(const Position&)>& found,
                 const std::function<Ssa()>& missing);
  /// The function of the node, a map or one that combines elements, of operands of type `dtype`.
  Ssa apply(const Node& node, const Ssas& operands, DType dtype);

  /// One element of a tensor, and the tensor with another one there.
  Ssa extract(const Ssa& tensor, DType dtype, const Position& position);
  Ssa insert(const Ssa& element, const Ssa& tensor, const Position& position);

  /// The inputs, and the nodes that have been computed whole.
  std::map<NodeId, Stored> stored;
  /// While a `linalg.generic` is being written, gives an element as an argument of its block where that can be.
  std::function<std::optional<Ssa>(const Stored&, const Position&)> argument_for;

 private:
  Ssa compute(NodeId id, const Position& position);
  Ssa map(NodeId id, const Position& position);
  Ssa pad(const Node& node, const Position& position);
  Ssa concat(const Node& node, const Position& position, size_t first, size_t end);
  std::string subscript(const Position& position);

  Writer& w_;
  const Graph& graph_;
  Fidelity fidelity_;
  FaultHandler on_fault_;
};

}  // namespace tenon::mlir
