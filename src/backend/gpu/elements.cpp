// The generator for loops without reductions along rows.
#include <algorithm>
#include <set>

#include "backend/gpu/schedules.h"

namespace tenon::gpu {
namespace {

using kernel::Opcode;

/// Threads share a reduction only if each gets this many terms, of which so many are read at once.
constexpr int kFewestTerms = 8;
constexpr int kTermsAtOnce = 4;
/// The fewest threads that go side by side down the columns of a reduction.
constexpr int kFewestColumns = 8;
/// The threads of a warp that go along each axis of a transpose.
constexpr int kSquaresAcross = 8;

bool has_node(const Graph& graph, const std::function<bool(const Node&)>& test) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (test(graph[{index}])) return true;
  }
  return false;
}

/// The long reductions that the result reaches through maps and views alone, so that every thread comes to them.
std::vector<NodeId> long_reductions(const Graph& graph) {
  std::vector<NodeId> found;
  std::set<NodeId> hidden;
  for (int32_t index = graph.size(); index-- > 0;) {
    const Node& node = graph[{index}];
    const bool is_open = !hidden.contains({index});
    if (!is_open || !(node.op == Op::map || node.is_view())) hidden.insert(node.operands.begin(), node.operands.end());
    if (is_open && node.op == Op::reduce && !node.strict &&
        estimate(graph.operand(node).shape()[node.axis()]) >= 2 * kFewestTerms)
      found.push_back({index});
  }
  return found;
}

/// A reduction in which this thread takes every `slices`-th term from number `slice`.
Reg reduce_together(Workgroup& k, const Node& node, const Lanes& at, Position position, const Size& slice, int slices) {
  const Size& length = k.graph().operand(node).shape()[node.axis()];
  const Scalar identity = identity_of(node.function, node.type.dtype);
  const Regs own = k.fold_turns(ceil_div(length, slices), kTermsAtOnce, {k.constant(identity, at.count)},
                                [&](const Size& turn, const Regs& total) {
                                  const Place term = k.place(turn * slices + slice, length);
                                  position[node.axis()] = term.at.position;
                                  const Reg x = Body(k, k.graph(), at).evaluate(node.operands[0], position);
                                  return Regs{k.apply(node.function, {total[0], k.choose(term.inside, x, identity)})};
                                });
  return k.combine_threads(node.function, own[0], slices, k.threads() / slices);
}

/// Takes the result as one long row.
Kernel flat_kernel(const Unit& unit, const Device& device, int lanes) {
  const Graph& graph = unit.graph;
  const Shape& shape = graph[unit.anchor].shape();
  const Size vectors = ceil_div(product(shape), lanes);
  const int threads = usual_threads(device);
  const std::vector<NodeId> reductions = long_reductions(graph);
  double terms = 0;
  for (const NodeId id : reductions)
    terms = std::max(terms, estimate(graph.operand(graph[id]).shape()[graph[id].axis()], 1024));
  int slices = 1;
  while (2 * slices * kFewestTerms <= terms && is_few(vectors * slices, device) &&
         threads > slices * std::min<double>(kFewestColumns, estimate(vectors)))
    slices *= 2;
  const int width = threads / slices;
  const bool is_light =
      !has_node(graph, [](const Node& node) { return node.op == Op::reduce || node.op == Op::contract; });
  const int turns =
      is_light && at_most(vectors, int64_t{4096} * device.multiprocessors) != Truth::yes && lanes > 1 ? 2 : 1;

  Workgroup k(unit, device, threads, ceil_div(vectors, width * turns));
  const Position own = k.split(k.thread(), {slices, width});
  k.for_turns(turns, turns, [&](const Size& turn) {
    Place place = k.place((k.task() * turns + turn) * width + own[1], product(shape), lanes);
    place.inside = k.both(place.inside, k.is_below(own[0], 1));
    kernel::Supplied supplied;
    for (size_t number = 0; slices > 1 && number < reductions.size(); ++number) {
      supplied[reductions[number]] = [&, id = reductions[number]](const Access&, const Position& position) {
        return reduce_together(k, graph[id], place.at, position, own[0], slices);
      };
    }
    k.store_outputs(place, unflatten(place.at.position, shape), supplied);
  });
  return k.complete();
}

/// Each thread computes a square along the axis `down`, where its sources are runs, and stores it along the last.
Kernel transposing_kernel(const Unit& unit, const Device& device, int down) {
  const Graph& graph = unit.graph;
  const Shape& shape = graph[unit.anchor].shape();
  const int height = dividing_lanes(shape[down], memory_lanes(unit));
  const int width = dividing_lanes(shape.back(), 4);
  const int squares_down = usual_threads(device) / kSquaresAcross;
  Shape grid = shape;
  grid[down] = ceil_div(shape[down], squares_down * height);
  grid.back() = ceil_div(shape.back(), kSquaresAcross * width);

  Workgroup k(unit, device, usual_threads(device), product(grid));
  Position position = k.split(k.task(), grid);
  const Position own = k.split(k.thread(), {squares_down, kSquaresAcross});
  const Place rows = k.place(position[down] * squares_down + own[0], shape[down], height);
  Place columns = k.place(position.back() * kSquaresAcross + own[1], shape.back(), width);
  columns.inside = k.both(columns.inside, rows.inside);
  for (size_t number = 0; number < graph.outputs().size(); ++number) {
    Regs runs;
    position[down] = rows.at.position;
    for (int column = 0; column < width; ++column) {
      position.back() = k.named(columns.at.position + column, shape.back());
      runs.push_back(k.splat(Body(k, graph, rows.at).evaluate(graph.outputs()[number].node, position), height));
    }
    const Reg square = k.join(runs);
    position.back() = columns.at.position;
    for (int row = 0; row < height; ++row) {
      position[down] = rows.at.position + row;
      const Reg run = k.rearrange(square, width, [&](int column) { return column * height + row; });
      k.store_output(number, columns, flatten(position, shape), run);
    }
  }
  return k.complete();
}

/// The axis along which a transposed result is better computed than along its last, if there is one.
std::optional<int> source_axis(const Unit& unit) {
  const Shape& shape = unit.graph[unit.anchor].shape();
  const int last = static_cast<int>(shape.size()) - 1;
  const auto moves_last_axis = [](const Node& node) {
    return node.op == Op::transpose && node.integers.back() != node.type.rank() - 1;
  };
  const auto sums = [](const Node& node) { return node.op == Op::reduce || node.op == Op::contract; };
  if (last < 1 || !has_node(unit.graph, moves_last_axis) || has_node(unit.graph, sums) ||
      estimate(shape[last]) < kSquaresAcross || gathers_along(unit, unit.anchor, last) == 0)
    return std::nullopt;
  for (int axis = last; axis-- > 0;) {
    if (estimate(shape[axis]) >= kWarp && gathers_along(unit, unit.anchor, axis) == 0) return axis;
  }
  return std::nullopt;
}

/// Whether the kernel works out positions lane by lane.
bool is_scattered(const Kernel& kernel) {
  return std::ranges::any_of(kernel.instructions, [](const kernel::Instruction& instruction) {
    return instruction.opcode == Opcode::gather ||
           (instruction.opcode == Opcode::lane_numbers && instruction.type.element == DType::i64);
  });
}

}  // namespace

Kernel generate_elements(const Unit& unit, const Device& device) {
  if (const std::optional<int> down = source_axis(unit)) return transposing_kernel(unit, device, *down);
  // Neighbouring threads read neighbouring elements anyway, so vectors pay only where every access stays a run.
  const Size count = product(unit.graph[unit.anchor].shape());
  for (int lanes = memory_lanes(unit); lanes > 1; lanes /= 2) {
    if (at_most(count, int64_t{kWarp} * lanes) == Truth::yes) continue;
    Kernel kernel = flat_kernel(unit, device, lanes);
    if (!is_scattered(kernel)) return kernel;
  }
  return flat_kernel(unit, device, 1);
}

}  // namespace tenon::gpu
