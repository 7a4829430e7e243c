#include "backend/triton/lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace tenon::triton {
namespace {

/// Whether a position in any of the unit's values may not fit in 32 bits.
bool needs_wide_indices(const Unit& unit) {
  constexpr double kMostNarrow = 1 << 30;
  for (int32_t index = 0; index < unit.graph.size(); ++index) {
    if (estimate(product(unit.graph[{index}].shape())) > kMostNarrow) return true;
  }
  return unit.parameter_count > 0;
}

/// The type of a buffer's elements, as `launch` passes it.
std::string stored_type(DType dtype) {
  return triton_type(dtype == DType::boolean ? DType::u8 : torch::carrier_of(dtype));
}

std::string zeros(const Reach& reach) { return filled({DType::i32, 0}, reach); }

std::string key_of(NodeId id, const Position& position, bool is_inside) {
  std::string key = fmt::format("{} {}", id.index, is_inside);
  for (const Size& coordinate : position) key += fmt::format(" {}", coordinate.hash());
  return key;
}

/// Where the element of the node's operand at `position`, which has the shape `from`, goes.
Position position_after(const Node& node, const Shape& from, const Position& position) {
  if (node.op == Op::reshape) return reshape_position(position, from, node.shape());
  Position result = position;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (node.op == Op::transpose) result[axis] = position[node.integers[axis]];
    if (node.op == Op::pad) result[axis] = position[axis] + node.sizes[axis];
  }
  return result;
}

}  // namespace

int64_t width_for(const Size& extent, int64_t least, int64_t most) {
  const auto covered = static_cast<uint64_t>(std::clamp(extent.constant().value_or(most), least, most));
  return static_cast<int64_t>(std::bit_ceil(covered));
}

Lowering::Lowering(torch::Module& module, const Unit& unit)
    : graph_(unit.graph), kernel_(needs_wide_indices(unit)), maps_{module, kernel_} {
  for (size_t position = 0; position < unit.parameter_count; ++position)
    kernel_.line(fmt::format("{} = tl.cast(size{}, tl.int64)", parameter_name(position), position));
}

Element Lowering::read(NodeId id, const Position& position, Place place) {
  const Node& node = graph_[id];
  if (product(node.shape()) == 0) return constant_element({node.type.dtype, 0});
  const auto remembered = [&] {
    return kernel_.remembered(key_of(id, position, place == Place::inside),
                              [&] { return compute(node, position, place); });
  };
  const bool has_loop = node.op == Op::reduce || node.op == Op::contract;
  return has_loop ? kernel_.hoisted(kernel_.reach_of(position).depth, remembered) : remembered();
}

Element Lowering::compute(const Node& node, const Position& position, Place place) {
  if (node.is_view())
    return read(node.operands[0], source_position(node, graph_.operand(node).shape(), position), place);
  switch (node.op) {
    case Op::input: return load(node, position, place);
    case Op::fill: return constant_element(node.scalar);
    case Op::size:
    case Op::iota: {
      const Size& value = node.op == Op::size ? node.sizes[0] : position[node.axis()];
      if (value.constant()) return constant_element(Scalar::of_integer(DType::i64, value.offset()));
      return {kernel_.let(kernel_.tile(value) + ".to(tl.int64)"), kernel_.reach_of({&value, 1})};
    }
    case Op::map:
    case Op::check: {
      std::vector<Element> operands;
      for (const NodeId operand : node.operands) operands.push_back(read(operand, position, place));
      return map(node, operands, position, place);
    }
    case Op::pad: {
      Position source = position;
      for (size_t axis = 0; axis < source.size(); ++axis) source[axis] = source[axis] - node.sizes[axis];
      const Element inner = read(node.operands[0], source, Place::anywhere);
      return choose(source, graph_.operand(node).shape(), inner, constant_element(node.scalar));
    }
    case Op::concat: return concat(node, position);
    case Op::gather: return gather(node, position, place);
    case Op::reduce: return reduce(node, position, place);
    case Op::contract: return contract(node, position, place);
    default: unreachable("a unit with any other node has no kernel");
  }
}

Element Lowering::load(const Node& node, const Position& position, Place place) {
  const Size offset = flatten(position, node.shape());
  const Reach reach = kernel_.reach_of({&offset, 1});
  std::vector<std::string> guards;
  if (place == Place::anywhere) guards = kernel_.inside({offset}, {product(node.shape())});
  const std::string mask = kernel_.mask(reach, guards);
  std::string code = fmt::format("tl.load({} + {}{})", graph_.inputs()[node.integers[0]].name, kernel_.tile(offset),
                                 mask.empty() ? "" : ", mask=" + mask + ", other=0");
  const DType dtype = node.type.dtype;
  if (dtype == DType::boolean) {
    code += " != 0";
  } else if (stored_type(dtype) != triton_type(dtype)) {
    code += fmt::format(".to({}, bitcast=True)", triton_type(dtype));
  }
  return {.code = kernel_.let(code), .reach = reach, .is_zeroed = true};
}

Element Lowering::map(const Node& node, const std::vector<Element>& operands, const Position& position, Place place) {
  const Element& last = operands.back();
  const DType dtype = graph_[node.operands.back()].type.dtype;
  const bool divides = is_integer(dtype) && (node.is(Function::divide) || node.is(Function::remainder));
  if (node.op == Op::check || (divides && !(last.constant && last.constant->bits != 0))) {
    report(node, position, place, {kernel_.let(last.code + " == 0"), last.reach},
           {divides ? "integer division by zero" : node.message});
  }
  return node.op == Op::check ? operands[0] : maps_.apply(node, dtype, operands);
}

/// `inner` where the position lies in the shape, else `outer`.
Element Lowering::choose(const Position& position, const Shape& shape, const Element& inner, const Element& outer) {
  const std::string condition = kernel_.mask({}, kernel_.inside(position, shape));
  if (condition.empty()) return inner;
  Element result{kernel_.let(fmt::format("tl.where({}, {}, {})", condition, inner.code, outer.code)), inner.reach};
  result.reach |= outer.reach;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!kernel_.inside({position[axis]}, {shape[axis]}).empty())
      result.reach |= kernel_.reach_of({&position[axis], 1});
  }
  return result;
}

Element Lowering::concat(const Node& node, const Position& position) {
  Position source = position;
  Size& along = source[node.axis()];
  std::optional<Element> result;
  for (const NodeId operand : node.operands) {
    const Size& length = graph_[operand].shape()[node.axis()];
    const Element part = read(operand, source, Place::anywhere);
    result = result ? choose({along}, {length}, part, *result) : part;
    along = along - length;
  }
  return *result;
}

Element Lowering::gather(const Node& node, const Position& position, Place place) {
  Position source;
  size_t next_operand = 1;
  for (const int64_t followed : node.integers) {
    if (followed != kIndexed) {
      source.push_back(position[followed]);
      continue;
    }
    const Size& extent = graph_.operand(node).shape()[source.size()];
    const Element given = read(node.operands[next_operand++], position, place);
    const std::string end = kernel_.size(extent);
    Element index{kernel_.let(fmt::format("tl.where({0} < 0, {0} + {1}, {0})", given.code, end)), given.reach};
    const std::string is_valid = kernel_.let(fmt::format("({0} >= 0) & ({0} < {1})", index.code, end));
    report(node, position, place, {kernel_.let(is_valid + " == 0"), given.reach},
           {"index {0} is out of range for an axis of size {1}", extent}, given.code);
    index.reach.bounds.insert(is_valid);
    source.push_back(kernel_.index(index, extent));
  }
  Element result = read(node.operands[0], source, place);
  result.is_zeroed = false;
  return result;
}

/// Each row of a tile combined into one element.
std::string Lowering::across_lanes(Function function, DType dtype, const std::string& tile) {
  const std::string wide = size_of(dtype) < 4 ? tile + ".to(tl.int32)" : tile;
  std::string code =
      fmt::format("tl.{}({}, 1)[:, None]", function == Function::add ? "sum" : traits(function).name, wide);
  if (size_of(dtype) < 4) code += fmt::format(".to({})", triton_type(dtype));
  if (function == Function::add || !is_float(dtype)) return kernel_.let(code);
  // Triton's max and min pass over NaN.
  const std::string nans = kernel_.let(fmt::format("tl.sum(tl.where({0} != {0}, {0}, 0.0), 1)[:, None]", tile));
  return kernel_.let(fmt::format("tl.where({0} != {0}, {0}, {1})", nans, code));
}

Element Lowering::reduce(const Node& node, const Position& position, Place place) {
  const DType dtype = node.type.dtype;
  const Scalar identity = identity_of(node.function, dtype);
  const Size& length = graph_.operand(node).shape()[node.axis()];
  const auto term = [&](const Size& index) {
    Position source = position;
    source[node.axis()] = index;
    return read(node.operands[0], source, place);
  };
  const Reach reach = kernel_.reach_of(position);
  if (reach.columns > 1 || node.strict || node.function == Function::multiply) {
    const Element total{kernel_.variable("total", filled(identity, reach)), reach};
    kernel_.for_each(length, [&](const Size& index) {
      kernel_.line(total.code + " = " + maps_.combine(node.function, dtype, term(index), total).code);
    });
    return total;
  }
  const int64_t width =
      width_for(length, 1, std::clamp<int64_t>(kTileElements / reach.rows, 2, length.constant() ? kTileElements : 512));
  const Element totals{kernel_.variable("totals", filled(identity, {.rows = reach.rows, .columns = width})), reach};
  kernel_.for_tiles(length, width, [&](const Size& start) {
    const Lanes lanes = kernel_.lanes(Axis::columns, start, width, length);
    const Element next = maps_.combine(node.function, dtype, totals, term(lanes.index));
    kernel_.line(fmt::format("{0} = tl.where({1}, {2}, {0})", totals.code, kernel_.mask(lanes.reach), next.code));
  });
  return {across_lanes(node.function, dtype, totals.code), reach};
}

/// A product that `tl.dot` does not take.
Element Lowering::contract(const Node& node, const Position& position, Place place) {
  const DType dtype = node.type.dtype;
  const Reach reach = kernel_.reach_of(position);
  const Element total{kernel_.variable("total", filled({dtype, 0}, reach)), reach};
  const auto factor = [&](size_t side, const Position& source) {
    const Node widening{.op = Op::map, .type = {dtype}, .function = Function::cast};
    return maps_.apply(widening, graph_.operand(node, side).type.dtype, {read(node.operands[side], source, place)});
  };
  kernel_.for_each(graph_.operand(node).shape().back(), [&](const Size& step) {
    Position left = position;
    left.back() = step;
    Position right(position.begin(), position.begin() + graph_.operand(node, 1).type.rank() - 2);
    right.insert(right.end(), {step, position.back()});
    const Element first = factor(0, left);
    const Element term = maps_.combine(Function::multiply, dtype, first, factor(1, right));
    kernel_.line(fmt::format("{0} = {0} + {1}", total.code, term.code));
  });
  return total;
}

void Lowering::report(const Node& node, const Position& position, Place place, const Element& is_bad, Fault fault,
                      const std::string& index) {
  Reach reach = is_bad.reach;
  std::vector<std::string> conditions;
  if (place == Place::anywhere) {
    conditions = kernel_.inside(position, node.shape());
    reach |= kernel_.reach_of(position);
  }
  conditions.push_back(is_bad.code);
  const std::string mask = kernel_.mask(reach, conditions);
  const std::string record = kernel_.let(fmt::format("faults + {} + {}", 2 * faults_.size(), zeros(reach)));
  kernel_.line(fmt::format("tl.store({}, 1, mask={})", record, mask));
  if (!index.empty()) kernel_.line(fmt::format("tl.store({} + 1, {}, mask={})", record, index, mask));
  fault.message.insert(0, torch::place_of(node.origin));
  faults_.push_back(std::move(fault));
}

std::string Lowering::tile_at(NodeId id, const Position& position, const Reach& tile) {
  const Element value = at(id, position);
  if (value.is_zeroed && value.reach.bounds == tile.bounds) return value.code;
  return kernel_.let(
      fmt::format("tl.where({}, {}, {})", kernel_.mask(tile), value.code, filled({graph_[id].type.dtype, 0})));
}

void Lowering::store(const Position& position, const Element& value, const Reach& tile) {
  const Type& type = graph_[graph_.outputs()[0].node].type;
  const Size offset = flatten(position, type.shape);
  std::string address = "result + " + kernel_.size(offset);
  if (kernel_.reach_of({&offset, 1}).bounds != tile.bounds) address += " + " + zeros(tile);
  std::string code = value.code;
  if (stored_type(type.dtype) != triton_type(type.dtype))
    code += fmt::format(".to({}{})", stored_type(type.dtype), type.dtype == DType::boolean ? "" : ", bitcast=True");
  kernel_.line(fmt::format("tl.store({}, {}, mask={})", address, code, kernel_.mask(tile)));
}

void Lowering::finish(NodeId anchor, const Position& position, const Element& value) {
  std::map<NodeId, std::pair<Position, Element>> done = {{anchor, {position, value}}};
  for (int32_t index = anchor.index + 1; index < graph_.size(); ++index) {
    const Node& node = graph_[{index}];
    const auto follows = std::ranges::find_if(node.operands, [&](NodeId id) { return done.contains(id); });
    if (follows == node.operands.end()) continue;
    auto [place, element] = done.at(*follows);
    if (node.op == Op::map) {
      std::vector<Element> operands;
      for (const NodeId id : node.operands) operands.push_back(done.contains(id) ? done.at(id).second : at(id, place));
      element = map(node, operands, place, Place::inside);
    }
    done[{index}] = {position_after(node, graph_[*follows].shape(), place), element};
  }
  const auto& [place, element] = done.at(graph_.outputs()[0].node);
  store(place, element, value.reach);
}

}  // namespace tenon::triton
