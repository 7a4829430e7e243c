#include "common/graph_maker.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/compare.h"
#include "common/expectation.h"
#include "ops/elementwise.h"

namespace tenon::test {
namespace {

constexpr int kTrials = 3;

int64_t value_in(const SymbolValues& symbols, const Size& size) { return evaluate({size}, symbols)[0]; }

}  // namespace

GraphMaker::GraphMaker(uint64_t seed)
    : random(seed), budget_(random.pick({200, 4000, 4000, 60000})), is_static_(random.one_in(3)) {
  result_.trials.resize(kTrials);
}

int64_t GraphMaker::extent(int64_t limit) {
  if (random.one_in(40)) return 0;
  if (random.one_in(8)) return 1;
  const int64_t edge = random.pick({4, 6, 8, 16, 16, 32, 48, 64, 128, 256, 1024}) + random.pick({-1, 0, 0, 1});
  if (edge <= limit && random.one_in(2)) return edge;
  return random.between(1, std::min<int64_t>(limit, random.pick({5, 5, 20, 100, 5000})));
}

Size GraphMaker::new_symbol(const std::function<int64_t(const SymbolValues&)>& value) {
  const std::string name = fmt::format("S{}", symbols_.size());
  for (Trial& trial : result_.trials) trial.symbols[name] = value(trial.symbols);
  return symbols_.emplace_back(Size::symbol(name));
}

Size GraphMaker::size(int64_t limit) {
  if (is_static_ || random.one_in(2)) return extent(limit);
  if (!symbols_.empty() && random.one_in(3)) {
    const Size known = random.pick(symbols_);
    if (most(known) <= limit) return known;
  }
  return new_symbol([&](const SymbolValues&) { return extent(limit); });
}

Size GraphMaker::one_or(const Size& size) {
  if (is_static_) return 1;
  return new_symbol([&](const SymbolValues& symbols) { return random.one_in(2) ? 1 : value_in(symbols, size); });
}

int64_t GraphMaker::least(const Size& size) const { return -most(-size); }

int64_t GraphMaker::most(const Size& size) const {
  int64_t greatest = value_in(result_.trials[0].symbols, size);
  for (const Trial& trial : result_.trials) greatest = std::max(greatest, value_in(trial.symbols, size));
  return greatest;
}

int64_t GraphMaker::room_beside(const Shape& shape) const {
  int64_t room = budget_;
  for (const Size& size : shape) room /= std::max<int64_t>(most(size), 1);
  return std::max<int64_t>(room, 1);
}

Shape GraphMaker::narrowed(const Shape& shape) {
  Shape result(shape.begin() + (random.one_in(2) ? 0 : random.between(0, shape.size())), shape.end());
  for (Size& size : result) {
    if (random.one_in(4)) size = random.one_in(3) ? one_or(size) : 1;
  }
  return result;
}

Value GraphMaker::operand(const Type& type, const std::function<Scalar(const SymbolValues&)>& element) {
  const auto data = [&](const SymbolValues& symbols) {
    Tensor tensor = Tensor::allocate(type.dtype, evaluate(type.shape, symbols));
    for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
      tensor.set(position, element(symbols));
    }
    return tensor;
  };
  Graph& graph = result_.graph;
  if (static_extents(type.shape) && graph.size() > 0 && random.one_in(2)) return constant(graph, data({}));
  for (Trial& trial : result_.trials) trial.inputs.push_back(data(trial.symbols));
  return input(graph, fmt::format("x{}", graph.inputs().size()), type);
}

Value GraphMaker::fresh(DType dtype, const Shape& shape, double limit) {
  const bool is_coarse = random.one_in(is_float(dtype) ? 5 : 2);
  return operand({dtype, shape}, [&](const SymbolValues&) {
    if (dtype == DType::boolean) return Scalar::of(dtype, random.one_in(3) ? 0 : 1);
    if (is_float(dtype))
      return Scalar::of(dtype, limit * (is_coarse ? std::round(random.within(4)) / 4 : random.within(1)));
    return Scalar::of_integer(dtype, is_coarse ? random.between(-9, 9) : static_cast<int64_t>(random.bits()));
  });
}

Value GraphMaker::indices(const Shape& shape, const Size& extent) {
  const DType dtype = random.pick({DType::i64, DType::i64, DType::i32});
  if (random.one_in(3)) {
    const Value any = cast(fresh(dtype, shape), DType::i64);
    return remainder(any, size_value(result_.graph, extent));
  }
  const int64_t limit = least(extent);
  return operand({dtype, shape},
                 [&](const SymbolValues&) { return Scalar::of_integer(dtype, random.between(-limit, limit - 1)); });
}

Value GraphMaker::partner(Value x) {
  std::vector<Value> alike;
  std::ranges::copy_if(values_, std::back_inserter(alike), [&](Value other) { return other.type() == x.type(); });
  if (!alike.empty() && random.one_in(3)) return random.pick(alike);
  if (random.one_in(5)) return fill(result_.graph, Scalar::of(x.dtype(), random.pick({0.0, 1.0, 2.0, -1.0, 0.3})));
  return fresh(x.dtype(), narrowed(x.shape()));
}

bool GraphMaker::is_exact(Value x) const { return exact_nodes(result_.graph)[x.id.index]; }

Value GraphMaker::start() {
  Shape shape;
  for (int64_t rank = random.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5}); rank > 0; --rank) {
    shape.push_back(size(room_beside(shape)));
  }
  if (random.one_in(2))
    random.shuffle(shape);
  else
    std::ranges::reverse(shape);
  return fresh(random.one_in(3) ? random.pick(all_dtypes()) : DType::f32, shape);
}

RandomGraph GraphMaker::finish() && {
  Graph& graph = result_.graph;
  std::vector<Step> steps = basic_steps();
  if (!random.one_in(4)) std::ranges::copy(sum_steps(), std::back_inserter(steps));
  values_ = {start()};
  std::vector<bool> used = {false};
  for (const int64_t count = random.between(2, random.pick({4, 8, 14})); std::ssize(values_) < count;) {
    const int64_t which = random.one_in(4) ? random.below(values_.size()) : std::ssize(values_) - 1;
    graph.current_strict = random.one_in(12);
    const std::optional<Value> next = random.pick(steps)(*this, values_[which]);
    if (!next || next->rank() > 6 || most(product(next->shape())) > 2 * budget_) continue;
    used[which] = true;
    used.push_back(false);
    values_.push_back(*next);
  }
  for (size_t which = 0; which < values_.size(); ++which) {
    if (!used[which] || random.one_in(10)) graph.add_output(fmt::format("y{}", which), values_[which].id);
  }
  // A step that gave up may have left a symbol that no input has.
  for (const Size& symbol : symbols_) {
    const auto binds = [&](const Input& port) { return std::ranges::count(graph[port.node].shape(), symbol) > 0; };
    if (std::ranges::none_of(graph.inputs(), binds)) fresh(DType::u8, {symbol});
  }
  return std::move(result_);
}

RandomGraph random_graph(uint64_t seed) { return GraphMaker(seed).finish(); }

}  // namespace tenon::test
