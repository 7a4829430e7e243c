#include "backend/gpu/workgroup.h"

#include <algorithm>

#include "backend/gpu/early_loads.h"
#include "kernel/epilogue.h"

namespace tenon::gpu {
namespace {

using kernel::Opcode;

constexpr int64_t kCacheLine = 128;
/// A larger weight would push too much out of the cache while it waits to be read.
constexpr int64_t kMostPrefetchedBytes = 12 << 20;
/// The most values of other threads that are combined without a loop.
constexpr int kMostUnrolledPartners = 8;
/// More warps than this are combined by shuffles too.
constexpr int kMostWarpsInTurn = 4;

/// Whether the last bits of a function would be rounded away anyway.
bool gives_only_halves(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].strict) return false;
  }
  return std::ranges::all_of(graph.outputs(),
                             [&](const Output& output) { return is_half(graph[output.node].type.dtype); });
}

}  // namespace

Workgroup::Workgroup(const Unit& unit, const Device& device, int threads, const Size& tasks)
    : Builder(unit), unit_(unit), device_(device), threads_(threads) {
  kernel().threads = threads;
  kernel().needs.tasks = tasks;
  task_ = index(pure({Opcode::task, {}, {value(tasks)}}), tasks);
  thread_ = index(pure({Opcode::thread}), threads);
  if (gives_only_halves(unit.graph)) allow_estimates();
  if (!starts_early(device)) return;
  prefetch_weights();
  effect({Opcode::await});
}

void Workgroup::prefetch_weights() {
  for (const NodeId id : unit_.weights) {
    const Node& weight = graph()[id];
    // Only a product is sure to read all of a large weight.
    const int64_t most = unit_.generator == Generator::contraction ? kMostPrefetchedBytes : 0;
    if (at_most(bytes_of(weight), most) != Truth::yes) continue;
    const int64_t line = kCacheLine / size_of(weight.type.dtype);
    for_share(ceil_div(product(weight.shape()), line),
              [&](const Place& place) { prefetch(advance(buffer(weight.axis()), place.at.position * line)); });
  }
}

Position Workgroup::split(const Size& number, const Shape& shape) {
  Position position = unflatten(number, shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) position[axis] = named(position[axis], shape[axis]);
  return position;
}

Reg Workgroup::is_below(const Size& size, const Size& limit) {
  return at_most(size + 1, limit) == Truth::yes ? Reg{} : apply(Function::less, {value(size), value(limit)});
}

Place Workgroup::place(const Size& vector, const Size& extent, int lanes) {
  const Size vectors = ceil_div(extent, lanes);
  const Reg inside = is_below(vector, vectors);
  const Reg number = inside.valid() ? apply(Function::min, {value(vector), value(vectors - 1)}) : value(vector);
  const Reg first = lanes == 1 ? number : apply(Function::multiply, {number, value(lanes)});
  Place result{{index(first, extent), lanes}, inside};
  if (mod(extent, lanes) == 0) return result;
  const Reg left = apply(Function::min, {apply(Function::subtract, {value(extent), first}), value(lanes)});
  result.at.mask = apply(Function::less, {lane_numbers(DType::i32, lanes), convert(Function::cast, left, DType::i32)});
  return result;
}

Reg Workgroup::mask_of(const Place& place) {
  return both(place.at.mask, place.inside.valid() ? splat(place.inside, place.at.count) : Reg{});
}

Reg Workgroup::read_run(const Size& first, int count, const Size& extent, const RunReader& read) {
  const int lanes = dividing_lanes(extent, count);
  Regs parts;
  for (int part = 0; part < count / lanes; ++part)
    parts.push_back(splat(read(place(floor_div(first, lanes) + part, extent, lanes).at), lanes));
  return join(parts);
}

Reg Workgroup::join(const Regs& parts) {
  Reg whole = parts[0];
  for (const Reg part : std::span(parts).subspan(1)) {
    std::vector<int> picks(type(whole).lanes + type(part).lanes);
    std::ranges::generate(picks, [next = 0]() mutable { return next++; });
    whole = shuffle(whole, part, std::move(picks));
  }
  return whole;
}

Reg Workgroup::rearrange(Reg x, int count, const std::function<int(int)>& source) {
  std::vector<int> picks(count);
  for (int lane = 0; lane < count; ++lane) picks[lane] = source(lane);
  return shuffle(x, x, std::move(picks));
}

Reg Workgroup::choose(Reg condition, Reg x, Scalar other) {
  return condition.valid() ? apply(Function::select, {condition, x, constant(other)}) : x;
}

Reg Workgroup::multiply_add(Reg left, Reg right, Reg total) {
  if (device_.fuses_fma && is_float(type(total).element)) return apply(Function::fma, {left, right, total});
  return apply(Function::add, {total, apply(Function::multiply, {left, right})});
}

Regs Workgroup::fold_turns(const Size& count, int copies, const Regs& initial,
                           const std::function<Regs(const Size&, const Regs&)>& body) {
  if (at_most(count, copies) == Truth::yes && count.constant())
    copies = std::max<int>(static_cast<int>(count.offset()), 1);
  return fold(ceil_div(count, copies), initial, [&](const Size& round, Regs carried) {
    for (int copy = 0; copy < copies; ++copy) carried = body(round * copies + copy, carried);
    return carried;
  });
}

void Workgroup::for_turns(const Size& count, int copies, const std::function<void(const Size&)>& body) {
  fold_turns(count, copies, {}, [&](const Size& turn, const Regs&) {
    body(turn);
    return Regs{};
  });
}

void Workgroup::for_share(const Size& count, const std::function<void(const Place&)>& body) {
  const Size all = kernel().needs.tasks * threads_;
  for_each(ceil_div(count, all),
           [&](const Size& turn) { body(place(turn * all + task_ * threads_ + thread_, count)); });
}

Reg Workgroup::claim_shared(DType element, int64_t count) {
  if (kernel().shared_bytes > 0 || is_in_loop()) barrier();
  kernel().shared_bytes = std::max(kernel().shared_bytes, count * std::max(size_of(element), 4));
  return pure({Opcode::shared, {element, 1, true}});
}

void Workgroup::barrier() { effect({Opcode::barrier}); }

Reg Workgroup::combine_threads(Function function, Reg x, int count, int stride) {
  const kernel::RegType kind = type(x);
  // Neighbours in a subgroup then belong together, and can each fetch the value of another subgroup.
  const bool shuffles = stride == 1 && size_of(kind.element) == 4;
  for (; count > 1 && stride < device_.subgroup_size && size_of(kind.element) == 4; count /= 2, stride *= 2)
    x = apply(function, {x, effect({.opcode = Opcode::exchange, .type = kind, .operands = {x}, .immediate = stride})});
  if (count == 1) return x;
  const Reg values = claim_shared(kind.element, int64_t{threads_} * kind.lanes);
  store(advance(values, thread_ * kind.lanes), x);
  barrier();
  const Reg first = advance(values, (thread_ - mod(floor_div(thread_, stride), count) * stride) * kind.lanes);
  if (count > kMostWarpsInTurn && count <= device_.subgroup_size && shuffles)
    return combine_threads(function, load(advance(first, mod(thread_, count) * stride * kind.lanes), kind.lanes),
                           count);
  const Reg identity = constant(identity_of(function, kind.element), kind.lanes);
  return fold_turns(count, kMostUnrolledPartners, {identity}, [&](const Size& partner, const Regs& total) {
    return Regs{apply(function, {total[0], load(advance(first, partner * stride * kind.lanes), kind.lanes)})};
  })[0];
}

Reg Workgroup::mma(DType element, Reg sums, Reg left, Reg right) {
  return effect({.opcode = Opcode::mma,
                 .type = type(sums),
                 .operands = {sums, left, right},
                 .immediate = static_cast<int>(element)});
}

Reg Workgroup::wgmma(DType element, Reg sums, Reg left, Reg right) {
  return effect({.opcode = Opcode::wgmma,
                 .type = type(sums),
                 .operands = {sums, left, right},
                 .immediate = static_cast<int>(element)});
}

Reg Workgroup::await_sums(Reg sums) { return effect({Opcode::await_sums, type(sums), {sums}}); }

void Workgroup::copy(Reg to, Reg from, Reg guard) { effect({Opcode::copy, {}, {to, from, guard}}); }

void Workgroup::await_copies(int pending) { effect({.opcode = Opcode::await_copies, .immediate = pending}); }

void Workgroup::store_output(size_t number, const Place& place, const Size& offset, Reg x) {
  const Access access(*this, {place.at.position, place.at.count, mask_of(place)});
  access.store(buffer(graph().inputs().size() + number), offset, x);
}

void Workgroup::store_outputs(const Place& place, const Position& position, const kernel::Supplied& supplied) {
  Body body(*this, graph(), place.at, supplied);
  for (size_t number = 0; number < graph().outputs().size(); ++number) {
    const NodeId id = graph().outputs()[number].node;
    store_output(number, place, flatten(position, graph()[id].shape()), body.evaluate(id, position));
  }
}

void Workgroup::store_through_epilogue(const Place& place, const Position& position, Reg anchor) {
  const kernel::Destination destination = kernel::destination_of(unit_, position);
  Body body(*this, graph(), place.at, {{unit_.anchor, [&](const Access&, const Position&) { return anchor; }}});
  store_output(0, place, destination.offset, body.evaluate(destination.node, destination.position));
}

void Workgroup::write_padding(const Node& pad) {
  const std::span<const Size> shape = pad.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Size& kept = graph().operand(pad).shape()[axis];
    if (pad.sizes[axis] == 0 && kept == shape[axis]) continue;
    const Shape border = {product(shape.first(axis)), shape[axis] - kept, product(shape.subspan(axis + 1))};
    for_share(product(border), [&](const Place& place) {
      const Position at = split(place.at.position, border);
      const Size coordinate = at[1] + kept * min(max(at[1] + 1 - pad.sizes[axis], 0), 1);
      store_output(0, place, (at[0] * shape[axis] + coordinate) * border[2] + at[2], constant(pad.scalar));
    });
  }
}

Kernel Workgroup::complete() {
  const Node& result = graph()[graph().outputs()[0].node];
  if (unit_.generator != Generator::loops && result.op == Op::pad) write_padding(result);
  Kernel finished = finish();
  drop_unused(finished);
  start_loads_early(finished, unit_);
  return finished;
}

int dividing_lanes(const Size& extent, int most) {
  while (mod(extent, most) != 0) most /= 2;
  return most;
}

int gathers_along(const Unit& unit, NodeId id, int axis) {
  constexpr int kLanes = 4;
  kernel::Builder k(unit);
  Position position;
  for (const Size& size : unit.graph[id].shape()) position.push_back(k.index(k.value(0), size));
  Body(k, unit.graph, {position[axis], kLanes}).evaluate(id, position);
  return static_cast<int>(std::ranges::count(k.finish().instructions, Opcode::gather, &kernel::Instruction::opcode));
}

bool has_mma(const Device& device) { return device.dialect == Dialect::cuda && device.compute_capability >= 80; }

bool has_wgmma(const Device& device) { return device.dialect == Dialect::cuda && device.compute_capability == 90; }

bool starts_early(const Device& device) { return device.dialect == Dialect::cuda && device.compute_capability >= 90; }

}  // namespace tenon::gpu
