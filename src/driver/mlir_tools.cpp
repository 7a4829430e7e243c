#include "driver/mlir_tools.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "backend/mlir/kernels.h"
#include "driver/compilation.h"
#include "driver/workshop.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace tenon {
namespace {

constexpr std::string_view kAdvice =
    "on Debian run: sudo apt-get install mlir-22-tools llvm-22; elsewhere set TENON_MLIR_TOOLS to the folder that "
    "holds "
    "version 22 of mlir-opt, mlir-translate, opt and llc";

/// Linalg's loops are plain, so they need hoisting and vectorising, but little else that `-O2` would spend time on.
constexpr std::string_view kLlvmPasses =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),"
    "loop-vectorize,instcombine<no-verify-fixpoint>,simplifycfg)";

/// The names under which a program is tried.
std::vector<std::string> candidates(const std::string& tool) {
  const char* folder = std::getenv("TENON_MLIR_TOOLS");
  if (folder != nullptr && *folder != '\0') return {fmt::format("{}/{}", folder, tool)};
  return {tool + "-22", "/usr/lib/llvm-22/bin/" + tool};
}

void run_tool(const Workshop& workshop, const std::string& tool, std::vector<std::string> words) {
  words.emplace(words.begin());
  Workshop::Outcome outcome;
  for (const std::string& program : candidates(tool)) {
    words[0] = program;
    outcome = workshop.run(words);
    if (outcome.start_error != ENOENT) break;
  }
  if (outcome.start_error != 0)
    fail("the mlir back end cannot run {} ({}); {}", words[0], std::strerror(outcome.start_error), kAdvice);
  if (!outcome.succeeded) fail("{} failed:\n{}\nIf it is not version 22, {}", words[0], outcome.output, kAdvice);
}

}  // namespace

std::string compile_mlir(std::string_view module, const Target& target, std::vector<Timing>& timings) {
  const Workshop workshop;
  std::string file = workshop.write("kernels.mlir", module);
  const auto pass_through = [&](const std::string& tool, std::vector<std::string> words) {
    const std::string result = workshop.path("after-" + tool);
    words.insert(words.end(), {file, "-o", result});
    timed(timings, tool, [&] { run_tool(workshop, tool, words); });
    file = result;
  };
  const auto for_target = [&](std::vector<std::string> words) {
    words.insert(words.end(), {"-mtriple=" + target.triple, "-mcpu=" + target.processor, "-mattr=" + target.features});
    if (!target.abi.empty()) words.push_back("-target-abi=" + target.abi);
    return words;
  };
  pass_through("mlir-opt", {"--pass-pipeline=" + mlir::lowering_pipeline(), "--verify-each=false", "--emit-bytecode"});
  pass_through("mlir-translate", {"--mlir-to-llvmir"});
  pass_through("opt", for_target({fmt::format("-passes={}", kLlvmPasses), "-force-vector-interleave=1",
                                  "-enable-epilogue-vectorization=false"}));
  pass_through("llc",
               for_target({"-O1", "-disable-lsr", "-fp-contract=off", "-relocation-model=pic", "-filetype=obj"}));
  return std::string(MappedFile::open(file)->bytes());
}

}  // namespace tenon
