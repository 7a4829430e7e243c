// What is known of small tensors at compile time. Front ends write arithmetic on shapes as ordinary operations, and ask
// here for the result wherever it decides a graph's structure.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/index_map.h"
#include "ops/known_element.h"
#include "ops/value.h"

namespace tenon {

/// The most elements that a tensor may have for all of them to be asked for.
constexpr int64_t kMaxKnownElements = 4096;

/// The sizes as an i64 vector.
Value sizes_value(Graph& graph, const Shape& sizes);

/// Evaluates single elements of a growing graph, each at most once.
class Known {
 public:
  /// Whether an input's default counts as its value. One that is read is pinned.
  enum class Defaults : uint8_t { ignore, pin };

  explicit Known(Graph& graph, Defaults defaults = Defaults::ignore) : graph_(graph), defaults_(defaults) {}

  /// The elements of `x` in row-major order, if each is a known whole number; true is 1.
  /// Whatever must hold at run time for them to be right becomes a requirement of the graph.
  std::optional<Shape> sizes(Value x);
  /// The same for the one element at `offset`.
  std::optional<Size> size_at(Value x, int64_t offset);
  /// The elements of `x` in row-major order, if each is a constant.
  std::optional<std::vector<Scalar>> scalars(Value x);
  /// `x` written directly as constants and sizes if it is small and wholly known, else `x` itself.
  Value settle(Value x);

 private:
  struct Place {
    NodeId node;
    Position position;

    bool operator==(const Place&) const = default;
  };
  struct PlaceHash {
    size_t operator()(const Place& place) const;
  };

  bool is_opaque(NodeId id);
  bool hides_everything(const Node& node) const;
  std::optional<std::vector<KnownElement>> elements(Value x, int64_t limit);
  KnownElement evaluate(const Place& place);

  // These give nothing, and add to `pending_`, while an element that they need has not been evaluated.
  std::optional<KnownElement> find(NodeId node, const Position& position);
  std::optional<KnownElement> attempt(const Node& node, const Position& position);
  std::optional<KnownElement> attempt_map(const Node& node, const Position& position);
  std::optional<KnownElement> attempt_concat(const Node& node, Position position);
  std::optional<KnownElement> attempt_pad(const Node& node, Position position);
  std::optional<KnownElement> attempt_combination(const Node& node, Position position);
  std::optional<KnownElement> attempt_gather(const Node& node, const Position& position);

  Graph& graph_;
  Defaults defaults_;
  std::vector<bool> opaque_;  ///< For each node so far, whether it is certain that no element is known.
  std::unordered_map<Place, KnownElement, PlaceHash> evaluated_;
  std::vector<Place> pending_;
};

}  // namespace tenon
