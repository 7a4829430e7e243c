#include "backend/torch/expressions.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tenon::torch {
namespace {

/// The sizes as the arguments of `reshape` or `expand`.
std::string size_arguments(Body& body, const Shape& shape) {
  return shape.empty() ? "()" : join(body.sizes(shape), ", ");
}

/// The positions along one axis, with as many axes after it as `shape` has.
std::string positions(Body& body, const Shape& shape, size_t axis) {
  return fmt::format("positions({}, {}, device)", body.size(shape[axis]), shape.size() - 1 - axis);
}

std::string iota(Body& body, const Node& node) {
  if (node.type.rank() == 1) return fmt::format("torch.arange({}, device=device)", body.size(node.shape()[0]));
  return fmt::format("{}.expand({})", positions(body, node.shape(), node.axis()), size_arguments(body, node.shape()));
}

std::string transpose(Body& body, const Node& node) {
  std::vector<int64_t> moved;
  for (int64_t axis = 0; axis < node.type.rank(); ++axis) {
    if (node.integers[axis] != axis) moved.push_back(axis);
  }
  std::string x = body.tensor(node.operands[0]);
  if (moved.empty()) return x;
  if (moved.size() == 2) return fmt::format("{}.transpose({}, {})", x, moved[0], moved[1]);
  return fmt::format("{}.permute({})", x, size_arguments(body, shape_of(node.integers)));
}

std::string slice(Body& body, const Node& node) {
  const Shape& source = body.node(node.operands[0]).shape();
  std::string x = body.tensor(node.operands[0]);
  Texts ranges;
  for (int axis = 0; axis < node.type.rank(); ++axis) {
    const Size& start = node.sizes[axis];
    const Size& count = node.shape()[axis];
    const int64_t step = at_most(count, 1) == Truth::yes ? 1 : node.integers[axis];
    if (step <= 0 || step > INT32_MAX) {
      x = fmt::format("stepped({}, {}, {}, {}, {})", x, axis, body.size(start), body.size(count), step);
      ranges.emplace_back(":");
      continue;
    }
    const Size end = start + count * step;
    ranges.push_back(fmt::format("{}:{}{}", start == 0 ? "" : body.size(start),
                                 end == source[axis] ? "" : body.size(end), step == 1 ? "" : fmt::format(":{}", step)));
  }
  while (!ranges.empty() && ranges.back() == ":") ranges.pop_back();
  return ranges.empty() ? x : fmt::format("{}[{}]", x, join(ranges, ", "));
}

std::string pad(Body& body, const Node& node) {
  const std::string x = body.tensor(node.operands[0]);
  if (!is_float(node.type.dtype)) {
    return fmt::format("padded({}, {}, {}, {})", x, tuple(body.sizes(node.sizes)), tuple(body.sizes(node.shape())),
                       literal(node.scalar));
  }
  Shape amounts;
  for (size_t axis = node.sizes.size(); axis-- > 0;) {
    amounts.push_back(node.sizes[axis]);
    amounts.push_back(node.shape()[axis] - body.node(node.operands[0]).shape()[axis] - node.sizes[axis]);
  }
  while (!amounts.empty() && amounts.back() == 0 && amounts.end()[-2] == 0) amounts.resize(amounts.size() - 2);
  return amounts.empty() ? x
                         : fmt::format("F.pad({}, {}, value={})", x, tuple(body.sizes(amounts)), literal(node.scalar));
}

/// A reduction or a scan.
std::string combine(Body& body, const Node& node) {
  const DType dtype = node.type.dtype;
  const bool scans = node.op == Op::scan;
  const int axis = node.axis();
  const std::string identity = literal(identity_of(node.function, dtype));
  std::string x = body.tensor(node.operands[0]);
  if (node.strict && is_float(dtype)) {
    return fmt::format("{}_in_order({}, {}, {}, {})", scans ? "scan" : "reduce", x, axis,
                       combiner_of(node.function, dtype), identity);
  }
  if (node.function == Function::add || node.function == Function::multiply) {
    return fmt::format("{}.{}{}({}{}{})", x, scans ? "cum" : "", node.function == Function::add ? "sum" : "prod", axis,
                       scans ? "" : ", keepdim=True",
                       is_float(dtype) ? "" : ", dtype=" + torch_type(carrier_of(dtype)));
  }
  if (!scans && at_most(1, body.node(node.operands[0]).shape()[axis]) != Truth::yes)
    x = fmt::format("seeded({}, {}, {})", x, axis, identity);
  const auto ordered = [&](const std::string& code) {
    return is_carried_signed(dtype) ? "flip_sign(" + code + ")" : code;
  };
  const std::string_view name = traits(node.function).name;
  return ordered(scans ? fmt::format("{}.cum{}({}).values", ordered(x), name, axis)
                       : fmt::format("{}.a{}({}, keepdim=True)", ordered(x), name, axis));
}

std::string sort(Body& body, const Node& node) {
  const Type& source = body.node(node.operands[0]).type;
  std::string x = body.tensor(node.operands[0]);
  if (is_carried_signed(source.dtype)) x = "flip_sign(" + x + ")";
  if (source.dtype == DType::boolean) x += ".byte()";
  x += node.function == Function::max ? ".argsort(dim=-1, descending=True, stable=True)"
                                      : ".argsort(dim=-1, stable=True)";
  return node.shape() == source.shape ? x : fmt::format("{}[..., :{}]", x, body.size(node.shape().back()));
}

std::string in_range(Body& body, const Node& node, const std::string& indices, size_t axis) {
  return fmt::format("in_range({}, {}, {})", indices, body.size(body.node(node.operands[0]).shape()[axis]),
                     string_literal(place_of(node.origin)));
}

/// An index tensor for each axis of the data of a gather or a scatter. They broadcast to `visited`.
Texts coordinates(Body& body, const Node& node, size_t next_operand, const Shape& visited) {
  Texts indices;
  for (size_t axis = 0; axis < node.integers.size(); ++axis) {
    indices.push_back(node.integers[axis] == kIndexed
                          ? in_range(body, node, body.tensor(node.operands[next_operand++]), axis)
                          : positions(body, visited, node.integers[axis]));
  }
  return indices;
}

/// The expression for a gather that takes whole slices along one axis, as an embedding does.
std::optional<std::string> take(Body& body, const Node& node) {
  const Shape& data = body.node(node.operands[0]).shape();
  const int64_t axis = std::ranges::find(node.integers, kIndexed) - node.integers.begin();
  const int64_t rank = node.type.rank() - std::ssize(data) + 1;
  if (node.operands.size() != 2 || rank < 0) return std::nullopt;
  const Unexpanded indices = unexpanded(body, node.operands[1]);
  const Shape listed(node.shape().begin() + axis, node.shape().begin() + axis + rank);
  if (!std::equal(listed.begin(), listed.end(), indices.shape.begin() + axis)) return std::nullopt;
  for (int64_t other = 0; other < std::ssize(data); ++other) {
    const int64_t place = other < axis ? other : other + rank - 1;
    if (other != axis &&
        (node.integers[other] != place || node.shape()[place] != data[other] || indices.shape[place] != 1))
      return std::nullopt;
  }
  if (fill_value(body, indices.id)) return std::nullopt;
  NodeId list = indices.id;
  if (const Node& view = body.node(list); view.op == Op::reshape) list = view.operands[0];
  std::string code = body.tensor(list);
  if (body.node(list).shape() != listed) code += ".reshape(" + size_arguments(body, listed) + ")";
  Texts ranges(axis, ":");
  ranges.push_back(in_range(body, node, code, axis));
  return fmt::format("{}[{}]", body.tensor(node.operands[0]), join(ranges, ", "));
}

std::string gather(Body& body, const Node& node) {
  if (std::optional<std::string> taken = take(body, node)) return *taken;
  const Texts indices = coordinates(body, node, 1, node.shape());
  const std::string code =
      fmt::format("{}[{}]", body.tensor(node.operands[0]), indices.empty() ? "()" : join(indices, ", "));
  return node.operands.size() > 1 ? code : fmt::format("{}.expand({})", code, size_arguments(body, node.shape()));
}

std::string scatter(Body& body, const Node& node) {
  const Texts indices = coordinates(body, node, 2, body.node(node.operands[1]).shape());
  return fmt::format("scatter({}, {}, {}{})", body.tensor(node.operands[0]), tuple(indices),
                     body.tensor(node.operands[1]),
                     node.function == Function::select ? "" : ", " + combiner_of(node.function, node.type.dtype));
}

}  // namespace

std::optional<Scalar> fill_value(const Body& body, NodeId id) {
  return body.node(id).op == Op::fill ? std::optional(body.node(id).scalar) : std::nullopt;
}

std::string full(Body& body, const Type& type, const std::string& value) {
  return fmt::format("torch.full({}, {}, dtype={}, device=device)", tuple(body.sizes(type.shape)), value,
                     torch_type(carrier_of(type.dtype)));
}

Unexpanded unexpanded(const Body& body, NodeId id) {
  if (body.node(id).op == Op::broadcast) id = body.node(id).operands[0];
  const Node& node = body.node(id);
  if (node.op == Op::fill) return {id, Shape(node.shape().size(), 1)};
  if (node.op != Op::reshape) return {id, node.shape()};
  Shape raised = body.node(node.operands[0]).shape();
  if (raised.size() < node.shape().size()) raised.insert(raised.begin(), node.shape().size() - raised.size(), 1);
  return {raised == node.shape() && !fill_value(body, node.operands[0]) ? node.operands[0] : id, node.shape()};
}

std::string expression_of(Body& body, const Node& node) {
  if (std::optional<std::string> layer = match_layer(body, node)) return *layer;
  const auto operand = [&](NodeId id) { return body.tensor(id); };
  switch (node.op) {
    case Op::fill: return full(body, node.type, literal(node.scalar));
    case Op::size: return full(body, node.type, body.size(node.sizes[0]));
    case Op::iota: return iota(body, node);
    case Op::map: return map_expression(body, node);
    case Op::reshape:
      return fmt::format("{}.reshape({})", operand(node.operands[0]), size_arguments(body, node.shape()));
    case Op::transpose: return transpose(body, node);
    case Op::broadcast:
      if (body.node(node.operands[0]).shape() == node.shape()) return operand(node.operands[0]);
      return fmt::format("{}.expand({})", operand(node.operands[0]), size_arguments(body, node.shape()));
    case Op::slice: return slice(body, node);
    case Op::pad: return pad(body, node);
    case Op::window:
      return fmt::format("windows({}, {}, {}, {}, {}, {})", operand(node.operands[0]), node.axis(),
                         body.size(node.shape()[node.axis()]), body.size(node.shape()[node.axis() + 1]),
                         node.integers[1], node.integers[2]);
    case Op::concat: return fmt::format("torch.cat([{}], {})", join(node.operands, ", ", operand), node.axis());
    case Op::reduce:
    case Op::scan: return combine(body, node);
    case Op::contract:
    case Op::call: return layer_expression(body, node);
    case Op::gather: return gather(body, node);
    case Op::scatter: return scatter(body, node);
    case Op::check:
      return fmt::format("checked({}, {})", join(node.operands, ", ", operand),
                         string_literal(place_of(node.origin) + node.message));
    case Op::sort: return sort(body, node);
    case Op::external:
      throw Error(locate(node.origin, name_of(node) + " runs only inside Tenon, so it cannot be written in PyTorch"));
    default: unreachable("inputs, constants and controls are no expressions");
  }
}

}  // namespace tenon::torch
