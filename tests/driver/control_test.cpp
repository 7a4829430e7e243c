// Seeded nests of branches, loops and bound sizes, compiled with every buffer guarded, against the interpreter.
#include "ops/control.h"

#include <gtest/gtest.h>

#include <random>

#include "driver/compiled.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

/// Writes functions from vectors of i64 to others of any length.
class NestMaker {
 public:
  NestMaker(Graph& graph, uint64_t seed) : graph_(graph), random_(seed) {}

  Values extend(Values pool, int depth) {
    for (int step = 0; step < 3; ++step) {
      for (const Value& made : make(pool, depth)) pool.push_back(made);
    }
    return pool;
  }

 private:
  Value pick(const Values& pool) { return pool[pool.size() - 1 - random_() % std::min<size_t>(pool.size(), 5)]; }
  Value small_number(const Values& pool, int limit) { return remainder(abs(sum(pick(pool), {})), limit); }
  Value short_part(Value x) { return slice(x, 0, {0, min(x.size(0), 37)}); }

  Values make(const Values& pool, int depth) {
    const Value x = pick(pool);
    switch (random_() % (depth > 0 ? 6 : 3)) {
      case 0: return {remainder(x * 7 + small_number(pool, 11), 101)};
      case 1: return {short_part(concat({x, pick(pool)}, 0))};
      case 2: return {iota(graph_, bind_sizes(small_number(pool, 23), ""), 0) + small_number(pool, 5)};
      case 3: return make_branch(pool, depth - 1);
      default: return make_loop(pool, depth - 1);
    }
  }

  Values make_branch(const Values& pool, int depth) {
    const auto side = [&] {
      const Values inner = extend(pool, depth);
      return Values{pick(inner), pick(inner)};
    };
    const Value condition = is_equal(small_number(pool, 2), 0);
    Block then = record(graph_, side);
    return branch(condition, std::move(then), record(graph_, side));
  }

  Values make_loop(const Values& pool, int depth) {
    const bool conditional = random_() % 2 == 0;
    Loop start{
        bind_sizes(small_number(pool, 5), "")[0], {small_number(pool, 7) > 0, pick(pool), pick(pool)}, conditional};
    const uint64_t seed = random_();
    const Values results = loop(graph_, start, [&](const Size& turn, const Values& carried) {
      random_.seed(seed);
      Values inner = pool;
      inner.insert(inner.end(), {carried[1], carried[2] + size_value(graph_, turn)});
      inner = extend(inner, depth);
      return Values{small_number(inner, 4) > 0, pick(inner), pick(inner), small_number(inner, 99), pool[0]};
    });
    return {results[1], results[2], results[3], short_part(merge_axes(results[4], 0, 2))};
  }

  Graph& graph_;
  std::mt19937_64 random_;
};

std::vector<int64_t> values_of(const Tensor& tensor) {
  std::vector<int64_t> values;
  for (int64_t position = 0; position < tensor.count(); ++position) values.push_back(tensor.at(position).to_integer());
  return values;
}

TEST(Control, NestsMatchTheInterpreter) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    Graph graph;
    const Values pool = NestMaker(graph, seed).extend({input(graph, "x", {DType::i64, {Size::symbol("n")}})}, 2);
    for (const Value& value : pool) graph.add_output(std::to_string(graph.outputs().size()), value.id);
    CompileOptions options = checked_options();
    if (seed % 4 == 1) options.backend = "reference";
    if (seed % 4 == 2) options.disabled_passes = {"sink", "fuse"};
    const Model model(graph, options);
    for (const std::vector<int64_t>& x :
         std::vector<std::vector<int64_t>>{{3, 1, 4, 1, 5, 9, 2, 6, 8}, {}, {19}, {6, 7}}) {
      const std::vector<Tensor> inputs = {Tensor::of(DType::i64, {std::ssize(x)}, x)};
      const std::vector<Tensor> got = run_in_order(model, inputs);
      const std::vector<Tensor> wanted = interpret(graph, inputs);
      for (size_t output = 0; output < wanted.size(); ++output)
        ASSERT_EQ(values_of(got[output]), values_of(wanted[output])) << "seed " << seed << ", output " << output;
    }
  }
}

}  // namespace
}  // namespace tenon::test
