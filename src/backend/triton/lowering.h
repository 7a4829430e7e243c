// The nodes of a unit, computed by asking for their elements at a position.
#pragma once

#include <string>
#include <vector>

#include "backend/triton/maps.h"
#include "plan/unit.h"

namespace tenon::triton {

/// An error that a kernel can report.
struct Fault {
  std::string message;
  Size size =
      -1;  ///< Of the axis, if an index is out of range. The message then has "{0}" for that and "{1}" for this.
};

/// The elements of a tile, which is as many as a program should work on at once.
constexpr int64_t kTileElements = 2048;

/// The least power of two that covers `extent`, within the bounds. An unknown extent gets `most`.
int64_t width_for(const Size& extent, int64_t least, int64_t most);

class Lowering {
 public:
  Lowering(torch::Module& module, const Unit& unit);

  const Graph& graph() const { return graph_; }
  KernelText& kernel() { return kernel_; }
  const Maps& maps() const { return maps_; }
  const std::vector<Fault>& faults() const { return faults_; }

  /// The node's elements at `position`, which lies inside it.
  Element at(NodeId id, const Position& position) { return read(id, position, Place::inside); }
  /// The same as a whole tile that is 0 outside the bounds of `tile`, as a product needs it.
  std::string tile_at(NodeId id, const Position& position, const Reach& tile);
  /// Stores the unit's result for the lanes of `tile`.
  void store(const Position& position, const Element& value, const Reach& tile);
  /// Computes what follows `anchor`, whose elements at `position` are `value`, and stores it.
  void finish(NodeId anchor, const Position& position, const Element& value);

 private:
  /// Whether a position may lie outside its node, as under a pad or a concat. The elements there mean nothing.
  enum class Place : uint8_t { inside, anywhere };

  Element read(NodeId id, const Position& position, Place place);
  Element compute(const Node& node, const Position& position, Place place);
  Element load(const Node& node, const Position& position, Place place);
  Element map(const Node& node, const std::vector<Element>& operands, const Position& position, Place place);
  Element choose(const Position& position, const Shape& shape, const Element& inner, const Element& outer);
  Element concat(const Node& node, const Position& position);
  Element gather(const Node& node, const Position& position, Place place);
  Element reduce(const Node& node, const Position& position, Place place);
  Element contract(const Node& node, const Position& position, Place place);
  std::string across_lanes(Function function, DType dtype, const std::string& tile);
  void report(const Node& node, const Position& position, Place place, const Element& is_bad, Fault fault,
              const std::string& index = "");

  const Graph& graph_;
  KernelText kernel_;
  Maps maps_;
  std::vector<Fault> faults_;
};

}  // namespace tenon::triton
