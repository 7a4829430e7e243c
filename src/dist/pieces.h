// Writing one rank's graph: each value that it asks for is computed from just the parts of other values that it needs.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "dist/axis_rules.h"
#include "dist/collectives.h"
#include "ir/blueprint.h"

namespace tenon::dist {

/// A node of the whole model's graph, or its share along one axis.
struct Piece {
  NodeId node;
  int axis = -1;
  Share share;

  bool is_whole() const { return axis < 0; }
};

/// The piece of a node that holds these samples.
Piece samples_of(const Graph& graph, const Batch& batch, NodeId id, const Share& samples);

class Pieces {
 public:
  /// The nodes that `whole` marks are needed whole anyway, so their pieces are slices. `model` outlives this.
  Pieces(const Blueprint& model, std::vector<bool> whole);
  Pieces(const Pieces&) = delete;
  Pieces& operator=(const Pieces&) = delete;

  /// The rank's graph, which has all of the model's inputs.
  Graph& graph() { return to_; }
  Type type_of(const Piece& piece) const;

  /// Appends what is missing to compute the piece, in the model's order. A piece of a state is a state of its own.
  Value get(const Piece& piece);
  /// Says where the piece is, so that it is not computed.
  void give(const Piece& piece, Value value);

  /// Computes this rank's one of the `shares` of a node, and gathers the others'. Its pieces are slices from then on.
  void gather(const Team& team, NodeId id, int axis, const std::vector<Share>& shares);

  /// The rank's model, with all of the outputs.
  Blueprint finish() &&;

 private:
  using Key = std::tuple<NodeId, int, uint64_t, uint64_t>;

  static Key key_of(const Piece& piece);
  Piece normalised(const Piece& piece) const;
  std::optional<Piece> wider_piece(const Piece& piece) const;
  std::vector<std::vector<Piece>> operands_of(const Piece& piece) const;
  Value make(const Piece& piece);
  Value compute(const Piece& piece);
  Value add_state(const Piece& piece);

  const Blueprint& model_;
  const Graph& from_;
  std::vector<bool> whole_;
  Graph to_;
  std::map<Key, Value> made_;
  std::vector<std::pair<std::string, Piece>> states_;  ///< Each one's name here, and the piece of the model's input.
};

}  // namespace tenon::dist
