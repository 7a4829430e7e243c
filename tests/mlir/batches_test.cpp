// The shared cases and random graphs on the mlir back end. Its tools are slow to start, so many are compiled as one.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "common/compare.h"
#include "common/edge_maps.h"
#include "common/expectation.h"
#include "common/operator_cases.h"
#include "common/random.h"
#include "common/random_graph.h"
#include "driver/compiled.h"
#include "driver/workshop.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ops/control.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;

/// Graphs side by side, each with inputs and symbols of its own.
class Batch {
 public:
  /// Adds a graph. One that fails is put in a branch, which only the run that asks for it takes.
  void add(const Graph& part, bool fails = false) {
    const std::string prefix = fmt::format("part{}_", parts_.size());
    const Substitution renaming = [&](const Atom& atom) {
      return atom.kind == Atom::Kind::symbol ? std::optional(Size::symbol(prefix + atom.name)) : std::nullopt;
    };
    std::vector<NodeId> copies(part.size());
    for (const Input& each : part.inputs())
      copies[each.node.index] = graph_.add_input(prefix + each.name, substitute(part[each.node], renaming).type);
    const auto copy = [&] { return copy_nodes(part, renaming, copies); };
    std::vector<Value> outputs;
    if (fails) {
      const Value is_taken = input(graph_, prefix + "is_taken", {DType::boolean, {}});
      const Type& type = part[part.outputs()[0].node].type;
      const auto skip = [&] { return std::vector{fill(graph_, {type.dtype, 0}, Shape(type.rank(), 0))}; };
      outputs = branch(is_taken, record(graph_, copy), record(graph_, skip));
    } else {
      outputs = copy();
    }
    parts_.push_back({graph_.outputs().size(), outputs.size(), fails});
    for (const Value& output : outputs) graph_.add_output(std::to_string(graph_.outputs().size()), output.id);
  }

  /// Compiles them, and has `mlir-opt` verify their text as well.
  void compile(std::vector<std::string> disabled_passes = {}) {
    CompileOptions options = checked_options("native", 1);
    options.backend = "mlir";
    options.no_fallback = options.no_cache = true;
    options.disabled_passes = std::move(disabled_passes);
    model_.emplace(graph_, options);
    const Workshop workshop;
    const std::string file = workshop.write("batch.mlir", emit_text(graph_, options, Stage::mlir));
    const Workshop::Outcome outcome = workshop.run({"mlir-opt-22", file, "--emit-bytecode", "-o", "/dev/null"});
    EXPECT_TRUE(outcome.succeeded) << outcome.output;
  }

  /// Each part's outputs for each part's inputs. Of those that fail, only number `taken` runs.
  std::vector<Tensors> run(const std::vector<Tensors>& inputs, size_t taken = SIZE_MAX) const {
    Tensors feeds;
    for (size_t part = 0; part < parts_.size(); ++part) {
      feeds.insert(feeds.end(), inputs[part].begin(), inputs[part].end());
      if (parts_[part].fails) feeds.push_back(Tensor::filled(Scalar::of(DType::boolean, part == taken ? 1 : 0)));
    }
    const Tensors all = run_in_order(model_.value(), feeds);
    std::vector<Tensors> results;
    for (const Part& part : parts_) results.emplace_back(&all[part.first], &all[part.first] + part.count);
    return results;
  }

 private:
  struct Part {
    size_t first;
    size_t count;
    bool fails;
  };

  std::vector<Value> copy_nodes(const Graph& part, const Substitution& renaming, std::vector<NodeId>& copies) {
    for (const Requirement& requirement : part.requirements()) graph_.require(substitute(requirement, renaming));
    for (int32_t index = 0; index < part.size(); ++index) {
      Node node = substitute(part[{index}], renaming);
      if (node.op == Op::input) continue;
      for (NodeId& operand : node.operands) operand = copies[operand.index];
      copies[index] = graph_.add(std::move(node));
    }
    std::vector<Value> outputs;
    for (const Output& output : part.outputs()) outputs.push_back({&graph_, copies[output.node.index]});
    return outputs;
  }

  Graph graph_;
  std::vector<Part> parts_;
  std::optional<Model> model_;
};

/// Checks the cases that must fail, which take a run each, or else the others.
void check_table(bool fails) {
  OperatorCases cases = operator_cases();
  std::erase_if(cases, [&](const OperatorCase& example) { return example.error.empty() == fails; });
  Batch batch;
  std::vector<Tensors> inputs;
  for (const OperatorCase& example : cases) {
    const std::string fault = check(example, [&](const Graph& graph, const Tensors& given) {
      batch.add(graph, fails);
      inputs.push_back(given);
      return interpret(graph, given);
    });
    ASSERT_EQ(fault, "") << example.name << " in the interpreter";
  }
  batch.compile();
  const std::vector<Tensors> results = batch.run(inputs);
  size_t next = 0;
  for (const OperatorCase& example : cases) {
    const std::string fault = check(example, [&](const Graph&, const Tensors&) {
      const size_t part = next++;
      return fails ? batch.run(inputs, part)[part] : results[part];
    });
    ASSERT_EQ(fault, "") << example.name;
  }
}

TEST(Mlir, GivesTheTablesResults) { check_table(/*fails=*/false); }

TEST(Mlir, GivesTheTablesErrors) { check_table(/*fails=*/true); }

TEST(Mlir, GivesEveryMapTheInterpretersBits) {
  // One of each kind. TENON_TEST_SEEDS takes them all.
  std::vector dtypes = {DType::boolean, DType::i8, DType::u64, DType::bf16, DType::f32};
  if (std::getenv("TENON_TEST_SEEDS") != nullptr) dtypes = all_dtypes();
  Batch batch;
  std::vector<Tensors> inputs;
  for (const DType dtype : dtypes) {
    batch.add(every_map(dtype));
    inputs.push_back(edge_inputs(dtype));
  }
  batch.compile();
  const std::vector<Tensors> results = batch.run(inputs);
  for (size_t part = 0; part < dtypes.size(); ++part) {
    const Graph graph = every_map(dtypes[part]);
    const Tensors wanted = interpret(graph, inputs[part]);
    for (size_t which = 0; which < wanted.size(); ++which) {
      EXPECT_EQ(bit_difference(results[part][which], wanted[which]), "")
          << graph.outputs()[which].name << " of " << name_of(dtypes[part]);
    }
  }
}

void check_random_graphs(int64_t usual, std::vector<std::string> disabled_passes) {
  Batch batch;
  std::map<int64_t, RandomGraph> graphs;
  size_t trials = 0;
  for (const int64_t seed : seeds(usual)) {
    const RandomGraph& made = graphs[seed] = random_graph(seed);
    batch.add(made.graph);
    trials = std::max(trials, made.trials.size());
  }
  batch.compile(std::move(disabled_passes));
  for (size_t number = 0; number < trials; ++number) {
    std::vector<Tensors> inputs;
    for (const auto& [seed, made] : graphs) inputs.push_back(made.trials[number % made.trials.size()].inputs);
    const std::vector<Tensors> results = batch.run(inputs);
    auto result = results.begin();
    for (const auto& [seed, made] : graphs) {
      const Trial& trial = made.trials[number % made.trials.size()];
      EXPECT_EQ(Expectation(made.graph, trial.inputs, trial.symbols).fault_in(*result++), "")
          << "seed " << seed << " with " << testing::PrintToString(trial.symbols) << "\n"
          << print(made.graph);
    }
  }
}

TEST(Mlir, MatchesTheInterpreterOnRandomGraphs) { check_random_graphs(16, {}); }

TEST(Mlir, NeedsNoPassToBeRight) {
  std::vector<std::string> passes = pass_names();
  // Without it, composites go to the interpreter.
  std::erase(passes, "decompose");
  check_random_graphs(3, passes);
}

}  // namespace
}  // namespace tenon::test
