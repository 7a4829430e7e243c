// Judges scripts on the table of operator cases and on random graphs. tests/python/script_runner.py runs them for it.
//
//     script_cases BACKEND FOLDER table STRIDE     the first form of each case, and every form of one in STRIDE
//     script_cases BACKEND FOLDER random FIRST END
//
// For each run it prints "run SCRIPT INPUTS OUTPUTS", and reads a line that is empty or holds the script's error.
#include <fmt/core.h>

#include <iostream>
#include <span>

#include "common/expectation.h"
#include "common/operator_cases.h"
#include "common/random_graph.h"
#include "driver/scripts.h"
#include "formats/tensor_file.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace tenon::test {
namespace {

class Judge {
 public:
  Judge(std::string backend, std::string folder) : backend_(std::move(backend)), folder_(std::move(folder)) {}

  void table(size_t stride) {
    for (size_t number = 0; number < operator_cases().size(); ++number) {
      const OperatorCase& example = operator_cases()[number];
      const auto runner = [&](const Graph& graph, const std::vector<Tensor>& inputs) {
        return run(emit(graph), graph, inputs);
      };
      verdict(example.name, number % stride == 0 ? check(example, runner) : check(example, example.first_form, runner));
    }
  }

  void random(uint64_t seed) {
    const RandomGraph made = random_graph(seed);
    const std::string script = emit(with_exact_formulas(made.graph));
    std::string fault;
    for (const Trial& trial : made.trials) {
      try {
        fault += Expectation(made.graph, trial.inputs, trial.symbols).fault_in(run(script, made.graph, trial.inputs));
      } catch (const Error& error) {
        fault += error.what();
      }
    }
    verdict(fmt::format("seed {}", seed), fault);
  }

 private:
  /// PyTorch's exp and the like differ from Tenon's in the last place, unless they are strict.
  static Graph with_exact_formulas(const Graph& graph) {
    const std::vector<bool> exact = exact_nodes(graph);
    return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
      Node node = rewriting.carry(id);
      node.strict |= exact[id.index] && node.op == Op::map &&
                     (has_formula(node.function) || node.is(Function::divide) || node.is(Function::sqrt));
      return rewriting.to.add(std::move(node));
    });
  }

  std::string emit(const Graph& graph) {
    std::string path = fmt::format("{}/script{}.py", folder_, scripts_++);
    write_script(graph, {.backend = backend_, .verify_passes = true}, path);
    return path;
  }

  std::vector<Tensor> run(const std::string& script, const Graph& graph, const std::vector<Tensor>& inputs) {
    const std::string stem = fmt::format("{}/run{}", folder_, runs_++);
    std::vector<NamedTensor> named;
    for (const Input& input : graph.inputs()) named.push_back({input.name, inputs[named.size()]});
    OutputFile file(stem + ".in");
    write_tensors(file, TensorFormat::safetensors, named);
    file.commit();
    std::cout << fmt::format("run\t{0}\t{1}.in\t{1}.out", script, stem) << '\n' << std::flush;
    std::string reply;
    expect(static_cast<bool>(std::getline(std::cin, reply)), "the runner answers");
    if (!reply.empty()) throw Error(reply);
    std::vector<Tensor> outputs(graph.outputs().size());
    for (const auto& [position, tensor] : read_tensor_file(stem + ".out").tensors)
      outputs[std::stoul(position)] = tensor;
    return outputs;
  }

  void verdict(const std::string& name, const std::string& fault) const {
    if (fault.empty()) {
      std::cout << "passed " << name << '\n';
    } else {
      std::cout << fmt::format("FAILED {}, in script{}.py: {}\n", name, scripts_ - 1, fault);
    }
  }

  std::string backend_;
  std::string folder_;
  int scripts_ = 0;
  int runs_ = 0;
};

}  // namespace
}  // namespace tenon::test

// NOLINTNEXTLINE(bugprone-exception-escape): the test fails with the message.
int main(int count, char** given) {
  const std::vector<std::string> arguments(given + 1, given + count);
  tenon::test::Judge judge(arguments.at(0), arguments.at(1));
  if (arguments.at(2) == "table") {
    judge.table(std::stoul(arguments.at(3)));
    return 0;
  }
  for (uint64_t seed = std::stoul(arguments.at(3)); seed < std::stoul(arguments.at(4)); ++seed) judge.random(seed);
}
