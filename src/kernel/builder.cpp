// Placing instructions, and the instructions themselves.
#include "kernel/builder.h"

#include <algorithm>

#include "ops/math.h"
#include "plan/memory.h"
#include "runtime/plan_format.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon::kernel {
namespace {

uint64_t hash_of(const Instruction& instruction) {
  const auto& [opcode, type, operands, function, immediate, picks] = instruction;
  std::vector<int64_t> words = {static_cast<int>(opcode), static_cast<int>(type.element), type.lanes,
                                static_cast<int>(function), immediate};
  for (const Reg operand : operands) words.push_back(operand.index);
  words.insert(words.end(), picks.begin(), picks.end());
  return hash_bytes({reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)});
}

}  // namespace

Builder::Builder(const Unit& unit) : unit_(unit) {
  for (int64_t position = 0; position <= unit.parameter_count; ++position) {
    const Size size = position < unit.parameter_count ? Size::symbol(parameter_name(position)) : thread_count();
    remember(size.atom()->hash, pure({.opcode = Opcode::parameter, .immediate = position}));
  }
}

Reg Builder::define(Instruction instruction, size_t level) {
  kernel_.instructions.push_back(std::move(instruction));
  levels_.push_back(level);
  return {static_cast<int32_t>(levels_.size()) - 1};
}

std::optional<Reg> Builder::find(uint64_t hash) const {
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.known.find(hash); found != scope.known.end()) return found->second;
  }
  return std::nullopt;
}

Reg Builder::pure(Instruction instruction) {
  const uint64_t hash = hash_of(instruction);
  if (const std::optional<Reg> known = find(hash)) return *known;
  size_t level = 0;
  for (const Reg operand : instruction.operands) {
    if (operand.valid()) level = std::max(level, levels_[operand.index]);
  }
  const Reg reg = define(std::move(instruction), level);
  scopes_[level].body.push_back(reg);
  remember(hash, reg);
  return reg;
}

Reg Builder::effect(Instruction instruction) {
  return scopes_.back().body.emplace_back(define(std::move(instruction), scopes_.size() - 1));
}

Reg Builder::read(Instruction instruction) {
  Reg base = instruction.operands[0];
  while (kernel_[base].opcode == Opcode::advance) base = kernel_[base].operands[0];
  const bool unchanging =
      kernel_[base].opcode == Opcode::buffer && kernel_[base].immediate < unit_.graph.inputs().size();
  return unchanging ? pure(std::move(instruction)) : effect(std::move(instruction));
}

Size Builder::tasks(const Size& count) {
  kernel_.needs.tasks = count;
  return index(pure({Opcode::task}), count);
}

Reg Builder::buffer(size_t position) {
  const Graph& graph = unit_.graph;
  const size_t inputs = graph.inputs().size();
  const NodeId node = position < inputs ? graph.inputs()[position].node : graph.outputs()[position - inputs].node;
  return pure({.opcode = Opcode::buffer,
               .type = {graph[node].type.dtype, 1, true},
               .immediate = static_cast<int64_t>(position)});
}

Reg Builder::scratch(DType element, const Size& count) {
  const Reg offset = value(kernel_.needs.scratch_bytes);
  kernel_.needs.scratch_bytes = kernel_.needs.scratch_bytes + round_up(count * size_of(element), kBufferAlignment);
  return pure({Opcode::scratch, {element, 1, true}, {offset}});
}

Kernel Builder::finish() {
  kernel_.body = std::move(scopes_[0].body);
  return std::move(kernel_);
}

void Builder::for_each(const Size& count, const std::function<void(const Size&)>& body) {
  fold(count, {}, [&](const Size& turn, const Regs&) {
    body(turn);
    return Regs{};
  });
}

Regs Builder::fold(const Size& count, const Regs& initial, const std::function<Regs(const Size&, const Regs&)>& body) {
  if (at_most(count, 0) == Truth::yes) return initial;
  if (count == 1) return body(0, initial);
  Regs operands = initial;
  operands.insert(operands.begin(), value(count));

  scopes_.emplace_back();
  Loop loop{variable({})};
  for (const Reg reg : initial) loop.carried.push_back(variable(type(reg)));
  loop.next = body(index(loop.counter, count), loop.carried);
  for (size_t position = 0; position < initial.size(); ++position) {
    expect(type(loop.next.at(position)) == type(initial[position]), "a carried value keeps its type");
  }
  loop.body = std::move(scopes_.back().body);
  scopes_.pop_back();

  for (const Reg reg : initial) loop.results.push_back(variable(type(reg)));
  effect({.opcode = Opcode::loop, .operands = std::move(operands), .immediate = std::ssize(kernel_.loops)});
  return kernel_.loops.emplace_back(std::move(loop)).results;
}

Reg Builder::constant(Scalar value, int lanes) {
  return pure(
      {.opcode = Opcode::constant, .type = {value.dtype, lanes}, .immediate = static_cast<int64_t>(value.bits)});
}

Reg Builder::apply(Function function, Regs operands) {
  const DType element = type(operands.back()).element;
  if (has_formula(function) && allows_estimates_ && element == DType::f32) return apply_roughly(function, operands);
  if (has_formula(function)) return apply(formula_of(function, element), operands);
  int lanes = 1;
  for (const Reg operand : operands) lanes = std::max(lanes, type(operand).lanes);
  for (Reg& operand : operands) operand = splat(operand, lanes);
  return pure(
      {Opcode::apply, {is_comparison(function) ? DType::boolean : element, lanes}, std::move(operands), function});
}

Reg Builder::convert(Function function, Reg x, DType element) {
  return type(x).element == element ? x : pure({Opcode::apply, {element, type(x).lanes}, {x}, function});
}

Reg Builder::apply(const Graph& formula, const Regs& arguments, const std::function<Reg(Reg, Reg)>& divide) {
  Regs values;
  for (int32_t position = 0; position < formula.size(); ++position) {
    const Node& node = formula[{position}];
    Regs operands;
    for (const NodeId operand : node.operands) operands.push_back(values[operand.index]);
    if (node.op != Op::map) {
      values.push_back(node.op == Op::input ? arguments[node.integers[0]] : constant(node.scalar));
    } else if (node.is(Function::cast) || node.is(Function::bitcast)) {
      values.push_back(convert(node.function, operands[0], node.type.dtype));
    } else if (divide && node.is(Function::divide)) {
      values.push_back(divide(operands[0], operands[1]));
    } else {
      values.push_back(apply(node.function, std::move(operands)));
    }
  }
  return values[formula.outputs()[0].node.index];
}

Reg Builder::reinterpret(Reg address, DType element) {
  return pure({Opcode::advance, {element, 1, true}, {address, value(0)}});
}

Reg Builder::dot(Dot kind, Reg sums, Reg left, Reg right) {
  const RegType result = type(left);
  return pure({.opcode = Opcode::dot,
               .type = result,
               .operands = {splat(sums, result.lanes), left, splat(right, result.lanes)},
               .immediate = static_cast<int>(kind)});
}

Reg Builder::both(Reg first, Reg second) {
  if (!first.valid() || !second.valid()) return first.valid() ? first : second;
  return apply(Function::bit_and, {first, second});
}

Reg Builder::splat(Reg x, int lanes) {
  const RegType single = type(x);
  if (single.lanes == lanes) return x;
  expect(single.lanes == 1, "vectors that meet have the same lanes");
  if (kernel_[x].opcode == Opcode::constant)
    return constant({single.element, static_cast<uint64_t>(kernel_[x].immediate)}, lanes);
  return pure({Opcode::splat, {single.element, lanes}, {x}});
}

Reg Builder::lane_numbers(DType element, int lanes) { return pure({Opcode::lane_numbers, {element, lanes}}); }

Reg Builder::shuffle(Reg first, Reg second, std::vector<int> picks) {
  const RegType result{type(first).element, static_cast<int>(picks.size())};
  return pure({.opcode = Opcode::shuffle, .type = result, .operands = {first, second}, .picks = std::move(picks)});
}

Reg Builder::any(Reg condition) {
  return !condition.valid() || type(condition).lanes == 1 ? condition
                                                          : pure({Opcode::any, {DType::boolean}, {condition}});
}

Reg Builder::load(Reg address, int lanes, Enable enable) {
  // A load whose guard fails reads scratch memory instead.
  const int64_t bytes = lanes * size_of(type(address).element);
  if (enable.guard.valid() && bytes > runtime::kLeastScratch &&
      at_most(bytes, kernel_.needs.scratch_bytes) != Truth::yes)
    scratch(DType::u8, bytes);
  return read({Opcode::load, {type(address).element, lanes}, {address, enable.mask, enable.guard}});
}

void Builder::store(Reg address, Reg x, Reg mask) {
  expect(type(address).element == type(x).element, "a store keeps the element type");
  effect({Opcode::store, type(x), {address, x, mask}});
}

Reg Builder::gather(Reg address, Reg offsets, Reg mask) {
  return read({Opcode::gather, {type(address).element, type(offsets).lanes}, {address, offsets, mask}});
}

void Builder::scatter(Reg address, Reg offsets, Reg x, Reg mask) {
  effect({Opcode::scatter, type(x), {address, offsets, x, mask}});
}

void Builder::prefetch(Reg address) { effect({Opcode::prefetch, {}, {address}}); }

void Builder::fault_if(Reg condition, NodeId node, Reg first, Reg second) {
  std::vector<NodeId>& faults = kernel_.needs.faults;
  const int64_t position = std::ranges::find(faults, node) - faults.begin();
  if (position == faults.size()) faults.push_back(node);
  // It moves out of loops as far as the load that it protects can, and stays ahead of it.
  pure({.opcode = Opcode::fault, .operands = {condition, first, second}, .immediate = position + 1});
}

}  // namespace tenon::kernel
