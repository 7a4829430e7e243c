// Showing what a model compiles to, without running it.
#include "backend/cpu/llvm/codegen.h"
#include "driver/backends.h"
#include "driver/compilation.h"
#include "driver/device/gpu_text.h"
#include "driver/drafts.h"
#include "driver/drawing.h"
#include "driver/library/loaded.h"
#include "driver/mlir_backend.h"
#include "driver/model.h"
#include "ir/print.h"
#include "support/error.h"

namespace tenon {
namespace {

Compilation compile_first(Blueprint& blueprint, const CompileOptions& options) {
  fix_dims(blueprint, options.dims);
  return compile_graph(usual_graph(blueprint.first.graph, options.dims), options);
}

PlanSummary plan_of(const Compilation& compilation, const Blueprint& blueprint, const CompileOptions& options) {
  PlanSummary plan = summarize(compilation, options);
  add_jit_region(plan, blueprint.first);
  return plan;
}

}  // namespace

PlanSummary plan_model(Blueprint blueprint, const CompileOptions& options) {
  if (blueprint.prebuilt) {
    library::check_options(*blueprint.prebuilt, options);
    return library::read_description(blueprint.prebuilt->path).plan;
  }
  const Compilation compilation = compile_first(blueprint, options);
  return plan_of(compilation, blueprint, options);
}

std::string emit_text(Blueprint blueprint, const CompileOptions& given, Stage stage) {
  if (stage == Stage::mlir) return emit_mlir(std::move(blueprint), given);
  const CompileOptions options = options_for(stage, given);
  const Compilation compilation = compile_first(blueprint, options);
  if (stage == Stage::ir) return print(*compilation.schedule.graph);
  if (stage == Stage::dot || stage == Stage::svg) {
    const Diagram diagram = diagram_of(compilation, plan_of(compilation, blueprint, options));
    return stage == Stage::dot ? draw_dot(diagram) : draw_svg(diagram);
  }
  if (options.backend == "mlir") fail("the kernels of the mlir back end are shown by 'tenon emit mlir'");
  if (backend_of(options).gpu != nullptr) return gpu_text(compilation, options, stage);
  const cpu::CodeForm form = stage == Stage::llvm ? cpu::CodeForm::llvm_ir : cpu::CodeForm::assembly;
  std::string text;
  for (size_t number = 0; number < compilation.kernels.size(); ++number) {
    const kernel::Kernel& kernel = compilation.kernels[number];
    if (number > 0) text += '\n';
    text += stage == Stage::kernel ? kernel_name(number) + ": " + print(kernel)
                                   : cpu::compile_kernel(kernel, kernel_name(number), compilation.target, form);
  }
  return text;
}

}  // namespace tenon
