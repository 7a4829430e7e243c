#include "driver/library/tables.h"

#include <fmt/core.h>

#include "driver/library/names.h"
#include "driver/library/sources.h"
#include "support/hash.h"
#include "support/text.h"

namespace tenon::library {
namespace {

/// An array as an expression, or a null pointer, since C has no empty ones.
template <typename Range, typename Show>
std::string array(std::string_view type, const Range& items, Show show) {
  return std::empty(items) ? "0" : fmt::format("({}[]){{{}}}", type, join(items, ", ", show));
}

std::string number(int64_t value) { return std::to_string(value); }

std::string port_text(const Port& port) {
  const Shape& shape = port.type.shape;
  return fmt::format(
      "\n{{{}, TENON_{}, {}, {}, {}, {:d}}}", c_literal(port.name), upper_case(std::string(name_of(port.type.dtype))),
      shape.size(),
      array("const int64_t", shape, [](const Size& size) { return number(size.constant().value_or(-1)); }),
      array("const char* const", shape, [](const Size& size) { return c_literal(to_string(size)); }), port.has_default);
}

std::string rule_text(const InputRule& rule) {
  return fmt::format("\n{{{{{}, {}}}, {}, {}, {}}}", rule.usual_takes, rule.general_takes, rule.is_pinned,
                     rule.default_offset, array("const int64_t", rule.default_shape, number));
}

std::string state_text(const Contents& contents) {
  const auto port = [](const StateRule& state) { return port_text(state.port); };
  const auto place = [](const StateRule& state) {
    return fmt::format("\n{{{}, {}, {}}}", state.offset, state.bytes, state.start);
  };
  return fmt::format("static const BuiltState kBuiltState = {{{}, {}, {}, {}}};\n", contents.states.size(),
                     array("const tenon_port", contents.states, port),
                     array("const StatePlace", contents.states, place), contents.state_bytes);
}

std::string noise_text(const Noise& noise) {
  return fmt::format("\n{{{}, {}, TENON_{}, {}u, {:a}, {:a}}}", noise.offset, noise.count,
                     upper_case(std::string(name_of(noise.dtype))), noise.key, noise.mean, noise.reach);
}

class TableWriter {
 public:
  TableWriter(const Contents& contents, const std::string& prefix, const Toolchain& toolchain)
      : contents_(contents), prefix_(prefix), toolchain_(toolchain) {}

  std::string write(const std::string& stamp, const std::string& table) {
    const Description& description = contents_.description;
    include_sources(table);
    for (size_t kernel = 0; kernel < contents_.objects.size(); ++kernel)
      text_ += fmt::format("HIDDEN int32_t {}(void* const*, const int64_t*, int64_t, void*, int64_t*);\n",
                           kernel_symbol(prefix_, kernel));
    embed(encode(description), fmt::format(R"({}, "", %progbits)", kDescriptionSection), 1);
    for (const GpuKernel& kernel : contents_.gpu_kernels) {
      gpu_kernels_.push_back(fmt::format("{{{}, {}, {{{}, {}, {}}}}}", embed(kernel.bytes, ".rodata", 64),
                                         kernel.bytes.size(), kernel.form.threads, kernel.form.shared_bytes,
                                         kernel.form.starts_early));
    }
    const std::vector<Noise>& noises = contents_.weights.noises();
    const std::string codes =
        array("const BuiltCode", contents_.targets, [&](const TargetPlans& one) { return code_text(one); });
    const std::string weights =
        description.weights_file.empty() ? embed(contents_.weights.bytes(), ".rodata", 4096) : "0";
    return text_ + state_text(contents_) +
           fmt::format(
               "static const Built kBuilt = {{.identity = {},\n.signature = {{{}, {}, {}, {}, {}}},\n.inputs = {},\n"
               ".code_count = {},\n.codes = {},\n.assumes_sizes = {},\n.weight_bytes = {},\n.weights = {},\n"
               ".weights_file = {},\n.weights_stamp = {},\n.seeded_bytes = {},\n.seeded_count = {},\n.seeded = {}}};\n"
               "#include \"driver/library/c/library.c\"\n",
               c_literal(description.identity), c_literal(description.name), description.inputs.size(),
               array("const tenon_port", description.inputs, port_text), description.outputs.size(),
               array("const tenon_port", description.outputs, port_text),
               array("const BuiltInput", contents_.rules, rule_text), contents_.targets.size(), codes,
               contents_.assumes_sizes, contents_.weights.bytes().size(), weights, c_literal(description.weights_file),
               c_literal(stamp), noises.empty() ? 0 : -noises.back().offset, noises.size(),
               array("const SeededWeight", noises, noise_text));
  }

 private:
  void include_sources(const std::string& table) {
    text_ = fmt::format(
        "#define _GNU_SOURCE\n#define TENON_RUNTIME static\n#define TENON_TABLE {0}\n"
        "#define TENON_STATE_TABLE state_{0}\n#define TENON_CUDA {1:d}\n"
        "#define HIDDEN extern __attribute__((visibility(\"hidden\")))\n#include \"driver/library/c/built.h\"\n",
        table, is_cuda_);
    for (const auto& [path, source] : c_sources()) {
      toolchain_.write(path, source);
      if (path.starts_with("runtime/cuda/") && !is_cuda_) continue;
      if (path.starts_with("runtime/") && path.ends_with(".c")) text_ += fmt::format("#include \"{}\"\n", path);
    }
  }

  /// Has the assembler copy the bytes into a section, which is far faster than compiling them, and gives their name.
  std::string embed(std::string_view bytes, std::string_view section, int alignment) {
    std::string name = fmt::format("tenon_data{}", embedded_++);
    const std::string assembly = fmt::format(".pushsection {}\n.balign {}\n{}:\n.incbin {}\n.popsection", section,
                                             alignment, name, c_literal(toolchain_.write(name, bytes)));
    text_ += fmt::format("__asm__({});\nHIDDEN const char {}[];\n", c_literal(assembly), name);
    return name;
  }

  std::string code_text(const TargetPlans& code) {
    const auto plan = [&](const BuiltPlan& one) { return "(const PlanHeader*)" + embed(one.bytes, ".rodata", 64); };
    const auto kernels = [&](const BuiltPlan& one) {
      return array("const KernelFunction", one.kernels, [&](size_t kernel) { return kernel_symbol(prefix_, kernel); });
    };
    const auto device_code = [&](const BuiltPlan& one) {
      return array("const DeviceCode", one.kernels, [&](size_t kernel) { return gpu_kernels_[kernel]; });
    };
    const auto count = [](const BuiltPlan& one) { return number(std::ssize(one.kernels)); };
    return fmt::format("\n{{{}, {{{}}}, {}}}", c_literal(code.target), join(code.plans, ", ", plan),
                       is_cuda_ ? fmt::format("{{0}}, {{{}}}, {{{}}}", join(code.plans, ", ", device_code),
                                              join(code.plans, ", ", count))
                                : fmt::format("{{{}}}", join(code.plans, ", ", kernels)));
  }

  const Contents& contents_;
  const std::string& prefix_;
  const Toolchain& toolchain_;
  bool is_cuda_ = contents_.description.plan.backend == "cuda";
  std::vector<std::string> gpu_kernels_;  ///< Each as a `DeviceCode`.
  std::string text_;
  int embedded_ = 0;
};

}  // namespace

std::string weights_stamp(const WeightPool& weights) {
  return fmt::format("tenon weights 1 {} {}\n", weights.bytes().size(), content_key(weights.bytes()));
}

std::string tables_source(const Contents& contents, const std::string& stamp, const std::string& prefix,
                          const std::string& table, const Toolchain& toolchain) {
  return TableWriter(contents, prefix, toolchain).write(stamp, table);
}

}  // namespace tenon::library
