#include "driver/mlir_backend.h"

#include "backend/mlir/kernels.h"
#include "backend/mlir/module.h"
#include "driver/compilation.h"
#include "driver/drafts.h"
#include "driver/float_mode.h"
#include "driver/mlir_tools.h"
#include "driver/native_executable.h"
#include "ir/state.h"
#include "ops/complex.h"
#include "reference/interpreter.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon {
namespace {

/// Starting the tools costs more than most kernels do, so all of a plan's are one module, and one entry of the cache.
KernelCode mlir_code(std::span<const Call* const> calls, const Target& target, const CacheSettings& settings,
                     int /*threads*/, std::vector<Timing>& timings) {
  if (calls.empty()) return {};
  KernelCode code;
  std::string module;
  timed(timings, "generate", [&] {
    for (const Call* call : calls) {
      const std::string name = kernel_name(code.objects.size());
      mlir::Kernel kernel = mlir::generate(call->unit, name);
      module += kernel.text;
      code.objects.push_back({name});
      code.needs.push_back(std::move(kernel.needs));
    }
  });
  const DiskCache cache(settings, DiskCache::Missing::create);
  const std::string key = "mlir_" + content_key(target.name + target.features + module);
  std::optional<std::string> object = cache.find(key);
  if (!object) {
    object = compile_mlir(module, target, timings);
    cache.store(key, *object);
    code.compiled = static_cast<int>(calls.size());
  }
  code.objects[0].bytes = std::move(*object);
  return code;
}

Tensor weight_of(const Graph& graph, NodeId id) {
  std::vector<Tensor> operands;
  for (const NodeId operand : graph[id].operands) operands.push_back(weight_of(graph, operand));
  return interpret_node(graph[id], operands);
}

}  // namespace

std::unique_ptr<Executable> load_mlir(const Graph& graph, const CompileOptions& options, Commons& commons) {
  // Kernels for a hot shape would come from the CPU's generators.
  CompileOptions general = options;
  general.disabled_passes.emplace_back(kSpecialize);
  return load_with_kernels(graph, general, commons, mlir_code);
}

std::string emit_mlir(Blueprint blueprint, CompileOptions options) {
  if (blueprint.prebuilt) fail("{} is already built, so it cannot be written as MLIR", blueprint.prebuilt->path);
  options.backend = "mlir";
  fix_dims(blueprint, options.dims);
  if (blueprint.first.question)
    fail("the model cannot be written as MLIR, since it is compiled in part at run time: {}",
         blueprint.first.question->reason);
  const DefaultFloatMode mode;
  mlir::Constants constants{weight_of};
  for (const auto& [name, graph] : blueprint.starts)
    constants.starts[state_name(name)] = interpret(lower_complex(graph), {})[0];
  return mlir::write_module(plan_graph(usual_graph(blueprint.first.graph, options.dims), options).schedule, constants);
}

}  // namespace tenon
