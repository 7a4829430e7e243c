#include "driver/image_layouts.h"

#include <algorithm>
#include <numeric>

#include "plan/fusion.h"

namespace tenon {

ImageLayouts::ImageLayouts(const Graph& graph) : graph_(graph), is_points_(graph.size()) {
  int32_t axes = 0;
  for (int32_t index = 0; index < graph.size(); ++index) {
    first_axis_.push_back(axes);
    axes += graph[{index}].type.rank();
  }
  parents_.resize(axes);
  std::iota(parents_.begin(), parents_.end(), 0);
  roles_.resize(axes);
  for (int32_t index = 0; index < graph.size(); ++index) trace({index});
}

std::string ImageLayouts::name(NodeId id) {
  if (is_points_[id.index]) return "Winograd points";
  const Shape& shape = graph_[id].shape();
  std::string letters;
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    const Role role = roles_[root(id, axis)];
    if (role == Role::space) {
      letters += 's';
    } else if (shape[axis] != 1) {
      letters += role == Role::groups ? 'G' : role == Role::taps ? 't' : axis == 0 ? 'N' : '?';
    }
  }
  // Beside space there are the batch and then the channels, but an axis of size 1 has left no letter.
  const int64_t others = std::ranges::count(letters, 'N') + std::ranges::count(letters, '?');
  const int64_t space = std::ranges::count(letters, 's');
  if (space == 0 || space > 3 || others > 2 || std::ranges::count(letters, 't') > 0) return std::string(kRowMajor);
  if (others == 2) letters[letters.find_first_of("N?")] = 'N';
  if (letters.find('N') == std::string::npos) letters.insert(letters.starts_with('G') ? 1 : 0, "N");
  if (letters.find('?') == std::string::npos) letters += '?';
  std::ranges::replace(letters, '?', 'C');
  for (const char letter : std::string_view("DHW").substr(3 - space)) letters[letters.find('s')] = letter;
  return letters;
}

int32_t ImageLayouts::root(NodeId id, int64_t axis) {
  auto number = static_cast<int32_t>(first_axis_[id.index] + axis);
  while (parents_[number] != number) number = parents_[number] = parents_[parents_[number]];
  return number;
}

void ImageLayouts::claim(NodeId id, int64_t axis, Role role) {
  Role& known = roles_[root(id, axis)];
  known = std::max(known, role);
}

void ImageLayouts::identify(NodeId id, int64_t axis, NodeId other, int64_t other_axis) {
  // Values that have nothing else in common may read one constant or fill.
  if (graph_[other].operands.empty() && graph_[other].op != Op::input) return;
  const int32_t joined = root(id, axis);
  claim(other, other_axis, roles_[joined]);
  parents_[joined] = root(other, other_axis);
}

void ImageLayouts::trace(NodeId id) {
  const Node& node = graph_[id];
  if (node.operands.empty() || node.op >= Op::external) return;
  const NodeId source = node.operands[0];
  if (node.op == Op::reshape) return trace_reshape(id);
  if (node.op == Op::contract || node.is(Composite::packed_contract)) return trace_product(id);
  if (node.is(Composite::winograd_input)) return trace_winograd(source, id);
  if (node.is(Composite::winograd_output)) return trace_winograd(id, storage_of(graph_, source));
  // What is broadcast over an image, such as a table for each of its rows, is no image itself.
  if (node.op == Op::call || node.op == Op::broadcast) return;
  for (int64_t axis = 0; axis < graph_[source].type.rank(); ++axis) {
    if (node.op == Op::transpose) {
      identify(id, axis, source, node.integers[axis]);
    } else if (node.op == Op::window) {
      identify(id, axis > node.axis() ? axis + 1 : axis, source, axis);
    } else if (node.op == Op::gather) {
      if (node.integers[axis] != kIndexed) identify(id, node.integers[axis], source, axis);
      if (node.integers[axis] == kIndexed && node.type.rank() == graph_[source].type.rank())
        identify(id, axis, source, axis);
    } else if (node.op == Op::map || node.op == Op::concat) {
      for (const NodeId operand : node.operands) identify(id, axis, operand, axis);
    } else {
      identify(id, axis, source, axis);
    }
  }
  if (node.op != Op::window) return;
  claim(id, node.axis(), Role::space);
  claim(id, node.axis() + 1, Role::taps);
}

void ImageLayouts::trace_reshape(NodeId id) {
  const Shape& to = graph_[id].shape();
  const NodeId source = graph_[id].operands[0];
  const Shape& from = graph_[source].shape();
  for (int64_t axis = 0; axis < to.size(); ++axis) {
    for (int64_t other = 0; other < from.size(); ++other) {
      if (to[axis] == 1 || to[axis] != from[other]) continue;
      if (product(std::span(to).first(axis)) == product(std::span(from).first(other)))
        identify(id, axis, source, other);
    }
  }
}

void ImageLayouts::trace_product(NodeId id) {
  const Node& node = graph_[id];
  const int last = node.type.rank() - 1;
  const int batch_axes = graph_.operand(node, 1).type.rank() - (node.op == Op::contract ? 2 : 3);
  for (int axis = 0; axis < last; ++axis) identify(id, axis, node.operands[0], axis);
  for (int axis = 0; axis < batch_axes; ++axis) claim(id, axis, Role::groups);
  claim(id, last, Role::features);
}

void ImageLayouts::trace_winograd(NodeId image, NodeId points) {
  for (const int axis : {1, 2}) claim(image, axis, Role::space);
  is_points_[points.index] = true;
}

}  // namespace tenon
