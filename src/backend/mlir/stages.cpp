#include "backend/mlir/stages.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "backend/mlir/serial.h"
#include "backend/mlir/spelling.h"
#include "ir/rewrite.h"
#include "ops/composite.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::mlir {
namespace {

/// For each axis of an operand, the loop that goes along it.
using IndexingMap = std::vector<int>;
/// In an indexing map, an axis of size 1.
constexpr int kFirstElement = -1;

IndexingMap identity_map(size_t rank) {
  IndexingMap map(rank);
  std::iota(map.begin(), map.end(), 0);
  return map;
}

std::string indexing_maps(const std::vector<IndexingMap>& maps, size_t loops) {
  const auto axes = [](const IndexingMap& map) {
    return join(map, ", ", [](int loop) { return loop == kFirstElement ? "0" : fmt::format("d{}", loop); });
  };
  const auto show = [&](const IndexingMap& map) {
    return fmt::format("affine_map<({}) -> ({})>", axes(identity_map(loops)), axes(map));
  };
  return "indexing_maps = [" + join(maps, ", ", show) + "]";
}

std::string operand_list(std::string_view keyword, const Ssas& operands) {
  return operands.empty() ? "" : fmt::format(" {}({} : {})", keyword, names_of(operands), types_of(operands));
}

/// A graph of primitives, and for each of its nodes the one of the unit that it comes from.
struct Expansion {
  Graph graph;
  std::vector<NodeId> sources;
};

Expansion expand_composites(const Graph& graph) {
  Expansion result{graph};
  for (int32_t index = 0; index < graph.size(); ++index) result.sources.push_back({index});
  for (int32_t index = 0; index < result.graph.size(); ++index) {
    if (result.graph[{index}].op != Op::call) continue;
    std::vector<NodeId> sources;
    result.graph = rewrite(result.graph, [&](Rewriting& rewriting, NodeId id) {
      Node node = rewriting.carry(id);
      std::vector<Value> operands;
      for (const NodeId operand : node.operands) operands.push_back({&rewriting.to, operand});
      const NodeId added = node.op == Op::call ? expand(node, operands).id : rewriting.to.add(std::move(node));
      sources.resize(rewriting.to.size(), result.sources[id.index]);
      return added;
    });
    result.sources = std::move(sources);
    index = -1;
  }
  return result;
}

/// The loops of a `linalg.generic`, and the operands that its body has asked for so far.
class Nest {
 public:
  Nest(Writer& writer, const Shape& extents) : w_(writer), extents_(extents) {
    for (const Size& extent : extents) position_.push_back(w_.index(extent));
  }

  const Position& position() const { return position_; }

  /// An argument of the block, if the loops go straight along the tensor's axes.
  std::optional<Ssa> argument_for(const Stored& whole, const Position& at) {
    IndexingMap map;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      const size_t loop = std::ranges::find(position_, at[axis]) - position_.begin();
      const bool is_single = whole.type.shape[axis] == 1;
      if (!is_single && (loop == position_.size() || extents_[loop] != whole.type.shape[axis])) return std::nullopt;
      map.push_back(is_single ? kFirstElement : static_cast<int>(loop));
    }
    for (size_t known = 0; known < inputs_.size(); ++known) {
      if (inputs_[known].name == whole.tensor.name && maps_[known] == map) return arguments_[known];
    }
    return add_input(whole.tensor, whole.type.dtype, std::move(map));
  }

  Ssa add_input(const Ssa& tensor, DType dtype, IndexingMap map) {
    inputs_.push_back(tensor);
    maps_.push_back(std::move(map));
    return arguments_.emplace_back(w_.fresh(element_type(dtype)));
  }

  /// The operation whose `body` gives an element of `result` from the one that is there. `reduced` may name a loop.
  Ssa write(const Stored& result, int reduced, const std::function<Ssa(const Ssa& old)>& body) {
    const Ssa old = w_.fresh(element_type(result.type.dtype));
    const auto write_body = [&] {
      for (size_t loop = 0; loop < position_.size(); ++loop)
        w_.define_lazily(position_[loop], fmt::format("linalg.index {} : index", loop));
      w_.finish("linalg.yield", {body(old)});
    };
    const std::string region = w_.region(write_body, [&] {
      arguments_.push_back(old);
      return "^bb0(" + declarations_of(arguments_) + "):";
    });
    IndexingMap& map = maps_.emplace_back(identity_map(extents_.size()));
    const std::string kinds =
        join(map, ", ", [&](int loop) { return loop == reduced ? R"("reduction")" : R"("parallel")"; });
    std::ranges::replace(map, reduced, kFirstElement);
    return w_.add(result.tensor.type,
                  fmt::format("linalg.generic {{{}, iterator_types = [{}]}}{}{} {} -> {}",
                              indexing_maps(maps_, extents_.size()), kinds, operand_list("ins", inputs_),
                              operand_list("outs", {result.tensor}), region, result.tensor.type));
  }

 private:
  Writer& w_;
  Shape extents_;
  Position position_;
  Ssas inputs_;
  Ssas arguments_;
  std::vector<IndexingMap> maps_;
};

class Stages {
 public:
  Stages(Writer& writer, const Unit& unit, const Surroundings& surroundings)
      : w_(writer),
        in_place_(unit.in_place),
        around_(surroundings),
        expansion_(expand_composites(unit.graph)),
        graph_(expansion_.graph),
        result_(graph_.outputs()[0].node),
        elements_(writer, graph_, surroundings.fidelity,
                  [this](const Ssa& holds, NodeId culprit, const Ssas& shown) {
                    around_.on_fault(holds, expansion_.sources[culprit.index], shown);
                  }),
        destination_{surroundings.destination, unit.graph[unit.graph.outputs()[0].node].type} {}

  Ssa write() {
    if (std::ranges::count(destination_.type.shape, 0) > 0) return destination_.tensor;
    const std::vector<bool> live = live_nodes(graph_);
    for (NodeId id{0}; id.index < graph_.size(); ++id.index) {
      const Node& node = graph_[id];
      if (!live[id.index] || std::ranges::count(node.shape(), 0) > 0) continue;
      w_.origin = node.origin;
      if (const std::optional<Stored> whole = stage(id)) elements_.stored[id] = *whole;
    }
    w_.origin = graph_[result_].origin;
    return is_finished_ ? elements_.stored.at(result_).tensor : compute_into(result_, destination_).tensor;
  }

 private:
  static constexpr int kNoLoop = -2;

  std::optional<Stored> stage(NodeId id) {
    const Node& node = graph_[id];
    switch (node.op) {
      case Op::input: return Stored{around_.inputs[node.integers[0]], node.type};
      case Op::reduce: return reduce(id);
      case Op::contract: return contract(id);
      case Op::scan: return Stored{write_scan(w_, elements_, node, place_for(id).tensor), node.type};
      case Op::scatter: {
        const Stored place = place_for(id);
        const Stored data = in_place_ ? place : compute_into(node.operands[0], place);
        return Stored{write_scatter(w_, elements_, graph_, id, data.tensor), node.type};
      }
      case Op::sort: {
        const Stored keys = whole(node.operands[0], graph_.operand(node).type.dtype);
        const Ssa spare = around_.allocate({DType::i64, {2, keys.type.shape.back()}});
        return Stored{write_sort(w_, elements_, node, keys, spare, place_for(id).tensor), node.type};
      }
      default: return std::nullopt;
    }
  }

  /// A tensor for the node's value with elements of `dtype`, or of its own type.
  Stored place_for(NodeId id, std::optional<DType> dtype = std::nullopt) {
    const Type type{dtype.value_or(graph_[id].type.dtype), graph_[id].shape()};
    if (id != result_ || type != destination_.type) return {around_.allocate(type), type};
    is_finished_ = true;
    return destination_;
  }

  Ssa generic(Nest& nest, const Stored& result, int reduced, const std::function<Ssa(const Ssa&)>& body) {
    elements_.argument_for = std::bind_front(&Nest::argument_for, &nest);
    Ssa tensor = nest.write(result, reduced, body);
    elements_.argument_for = nullptr;
    return tensor;
  }

  Stored compute_into(NodeId id, const Stored& place) {
    Nest nest(w_, place.type.shape);
    const auto element = [&](const Ssa&) {
      return cast(w_, elements_.at(id, nest.position()), graph_[id].type.dtype, place.type.dtype);
    };
    return {generic(nest, place, kNoLoop, element), place.type};
  }

  Stored whole(NodeId id, DType dtype) {
    const auto found = elements_.stored.find(id);
    if (found != elements_.stored.end() && found->second.type.dtype == dtype) return found->second;
    return compute_into(id, place_for(id, dtype));
  }

  Stored filled(const Stored& place, Scalar value) {
    const std::string operands = operand_list("ins", {w_.constant(value)}) + operand_list("outs", {place.tensor});
    return {w_.add(place.tensor.type, fmt::format("linalg.fill{} -> {}", operands, place.tensor.type)), place.type};
  }

  /// A sum of f32 in one chain would lose its accuracy as it grows, so it is taken in f64.
  Stored reduce(NodeId id) {
    const Node& node = graph_[id];
    const bool rounds = node.function == Function::add || node.function == Function::multiply;
    const DType dtype = node.type.dtype == DType::f32 && rounds && !node.strict ? DType::f64 : node.type.dtype;
    Stored totals = filled(place_for(id, dtype), identity_of(node.function, dtype));
    const Shape& extents = graph_.operand(node).shape();
    if (extents[node.axis()] == 0) return totals;
    Nest nest(w_, extents);
    // Linalg takes the length of each loop from an operand.
    nest.add_input(around_.outline({DType::i8, {extents[node.axis()]}}), DType::i8, {node.axis()});
    totals.tensor = generic(nest, totals, node.axis(), [&](const Ssa& total) {
      const Ssa element = cast(w_, elements_.at(node.operands[0], nest.position()), node.type.dtype, dtype);
      return elements_.apply(node, node.strict ? Ssas{element, total} : Ssas{total, element}, dtype);
    });
    return totals;
  }

  /// The columns are the innermost loop, along which the result and the right operand both lie in order.
  Stored contract(NodeId id) {
    const Node& node = graph_[id];
    const DType dtype = node.type.dtype;
    Stored sums = filled(place_for(id), {dtype, 0});
    if (graph_.operand(node).shape().back() == 0) return sums;
    const Stored left = whole(node.operands[0], dtype);
    const Stored right = whole(node.operands[1], dtype);
    const int depth = node.type.rank() - 1;
    std::vector maps = {identity_map(depth + 1), identity_map(right.type.rank() - 2), identity_map(depth)};
    maps[1].insert(maps[1].end(), {depth, depth + 1});
    maps[2].push_back(depth + 1);
    sums.tensor = w_.add(sums.tensor.type, fmt::format("linalg.contract {}{}{} -> {}", indexing_maps(maps, depth + 2),
                                                       operand_list("ins", {left.tensor, right.tensor}),
                                                       operand_list("outs", {sums.tensor}), sums.tensor.type));
    return sums;
  }

  Writer& w_;
  bool in_place_;
  const Surroundings& around_;
  Expansion expansion_;
  const Graph& graph_;
  NodeId result_;
  Elements elements_;
  Stored destination_;
  bool is_finished_ = false;  ///< The last stage has written to the destination.
};

}  // namespace

Ssa write_unit(Writer& writer, const Unit& unit, const Surroundings& surroundings) {
  return Stages(writer, unit, surroundings).write();
}

}  // namespace tenon::mlir
