#include "driver/library/build.h"

#include <algorithm>
#include <filesystem>
#include <list>

#include "backend/cpu/llvm/archive.h"
#include "backend/cpu/targets.h"
#include "driver/drafts.h"
#include "driver/library/header.h"
#include "driver/library/names.h"
#include "driver/library/sources.h"
#include "driver/library/tables.h"
#include "support/display.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/output_file.h"

namespace tenon::library {
namespace {

namespace fs = std::filesystem;

/// Code reaches its data by 32-bit offsets, which must also span the program that a static library joins.
constexpr int64_t kMostEmbeddedBytes = int64_t{1} << 30;
/// As in c/built.h.
constexpr size_t kWeightsHeaderBytes = 4096;

/// NAME of DIR/libNAME.so, or a program's whole name.
std::string model_name(const BuildOptions& build) {
  const fs::path path = build.path;
  if (build.form == Form::program) return path.filename();
  std::string stem = path.stem();
  return stem.starts_with("lib") && stem != "lib" ? stem.substr(3) : stem;
}

std::string sibling(const BuildOptions& build, std::string_view ending) {
  return fs::path(build.path).replace_filename(model_name(build) + std::string(ending));
}

void require_plain_ports(const std::vector<Port>& ports, Form form) {
  for (const Port& port : ports) {
    if (!port.is_single() || !port.has_rank || port.is_text)
      fail("cannot build this model: '{}' is {}, but a library takes and gives only numeric tensors of a known rank",
           port.name, describe(port));
    if (form == Form::program && is_small(port.type.dtype))
      fail("'{}' is {}, which an npy file cannot hold; build a library instead of a program", port.name,
           name_of(port.type.dtype));
  }
}

/// Fixes the sizes that the options give, and refuses a model that needs Tenon beside it.
void prepare(Blueprint& model, const CompileOptions& options, Form form) {
  if (options.backend != "cpu" && options.backend != "cuda")
    fail("only the cpu and cuda back ends can build a library, not {}", options.backend);
  fix_dims(model, options.dims);
  if (model.first.question)
    fail("cannot build this model, since part of it is compiled only at run time: {}", model.first.question->reason);
  require_plain_ports(model.inputs, form);
  require_plain_ports(model.outputs, form);
}

/// The best first. With no GPU to go by, CUDA gets the two that servers most often have.
std::vector<std::string> targets_of(const CompileOptions& options) {
  std::vector<std::string> names;
  if (options.backend == "cpu") {
    for (const Target& target : cpu::library_targets(options.target)) names.push_back(target.name);
    return names;
  }
  if (options.target != "native") return {options.target};
  try {
    return {kCuda.open().target().name};
  } catch (const Error&) {
    return {"sm_90", "sm_80"};
  }
}

bool embeds_weights(WeightsPlace place, int64_t bytes) {
  if (place == WeightsPlace::embedded && bytes > kMostEmbeddedBytes)
    fail("the weights take {}, but at most {} GiB can be embedded; keep them in a file beside the library",
         quantity(bytes, "B"), kMostEmbeddedBytes >> 30);
  return place != WeightsPlace::beside && bytes <= kMostEmbeddedBytes;
}

std::string identity_of(const Contents& contents, const std::string& stamp) {
  std::string parts = stamp + content_key(encode(contents.description));
  for (const StateRule& state : contents.states) parts += content_key(state.port.name);
  for (const std::string& object : contents.objects) parts += content_key(object);
  for (const GpuKernel& kernel : contents.gpu_kernels) parts += content_key(kernel.bytes);
  for (const Noise& noise : contents.weights.noises()) parts += std::to_string(noise.key);
  for (const TargetPlans& code : contents.targets) {
    for (const BuiltPlan& plan : code.plans) parts += content_key(plan.bytes);
  }
  for (const auto& [path, source] : c_sources()) parts += content_key(source);
  return content_key(parts);
}

std::string compile_c(const Toolchain& toolchain, const std::string& source) {
  std::string object = toolchain.path(fs::path(source).stem().string() + ".o");
  toolchain.run({"-std=gnu11", "-O2", "-fPIC", "-ffp-contract=off", "-fno-lto", "-w", "-I", toolchain.path(""), "-c",
                 source, "-o", object});
  return object;
}

/// The library or the program, in the toolchain's folder.
std::string link(const Toolchain& toolchain, std::vector<std::string> objects, const BuildOptions& build,
                 const Target& target) {
  std::string linked = toolchain.path("linked");
  if (build.form == Form::archive) {
    cpu::write_archive(linked, objects);
    return linked;
  }
  std::vector<std::string> arguments = std::move(objects);
  if (build.form == Form::shared) {
    arguments.insert(arguments.end(), {"-shared", "-Xlinker", "-soname=" + fs::path(build.path).filename().string()});
  } else {
    arguments.push_back(compile_c(toolchain, toolchain.path("driver/library/c/program.c")));
    // The other machine's C library may be older than the cross compiler's.
    if (!cpu::is_host_architecture(target)) arguments.emplace_back("-static");
  }
  arguments.insert(arguments.end(), {"-pthread", "-lm", "-Wl,--as-needed", "-ldl", "-o", linked});
  toolchain.run(arguments);
  return linked;
}

std::vector<std::string> make_objects(const Toolchain& toolchain, const Contents& contents, const std::string& stamp,
                                      const std::string& prefix, Form form) {
  const std::string table = "tenon_table_of_" + prefix;
  std::string exports = exports_text(contents, prefix, table);
  // Two static libraries could not both define this.
  if (form != Form::archive)
    exports += fmt::format("const tenon_library* tenon_library_1(void) {{ return &{}; }}\n", table);
  if (form != Form::archive && !contents.states.empty())
    exports += fmt::format("const tenon_state_library* tenon_state_library_1(void) {{ return &state_{}; }}\n", table);
  std::vector<std::string> objects = {
      compile_c(toolchain, toolchain.write("exports.c", exports)),
      compile_c(toolchain, toolchain.write("model.c", tables_source(contents, stamp, prefix, table, toolchain)))};
  for (size_t kernel = 0; kernel < contents.objects.size(); ++kernel)
    objects.push_back(toolchain.write(fmt::format("kernel{}.o", kernel), contents.objects[kernel]));
  return objects;
}

/// Lets those who may read the file run it.
void make_runnable(const std::string& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  const auto readers = static_cast<unsigned>(status.permissions()) & 0444;
  if (fs::is_regular_file(status))
    fs::permissions(path, static_cast<fs::perms>(readers >> 2), fs::perm_options::add, ignored);
}

}  // namespace

std::vector<std::string> possible_files(const BuildOptions& build) {
  std::vector<std::string> paths = {build.path, sibling(build, ".weights")};
  if (build.form != Form::program) paths.push_back(sibling(build, ".h"));
  return paths;
}

std::vector<std::string> build_library(Blueprint model, const CompileOptions& options, const BuildOptions& build) {
  prepare(model, options, build.form);
  const Target processor = cpu::library_targets(options.backend == "cpu" ? options.target : "native")[0];
  const Toolchain toolchain(processor);
  const std::string prefix = c_prefix(build.prefix.empty() ? model_name(build) : build.prefix);

  Contents contents = compile_contents(model.first.graph, options, targets_of(options), build, prefix);
  add_state(contents, model);
  const std::string stamp = weights_stamp(contents.weights);
  const bool is_embedded = embeds_weights(build.weights, std::ssize(contents.weights.bytes()));
  Description& description = contents.description;
  description.name = model_name(build);
  description.weights_file = is_embedded ? "" : description.name + ".weights";
  description.is_program = build.form == Form::program;
  description.identity = identity_of(contents, stamp);
  const std::string linked =
      link(toolchain, make_objects(toolchain, contents, stamp, prefix, build.form), build, processor);

  // Every file is complete before the first takes its name.
  std::list<OutputFile> files;
  files.emplace_back(build.path).write(MappedFile::open(linked)->bytes());
  if (build.form != Form::program) files.emplace_back(sibling(build, ".h")).write(header_text(contents, prefix));
  if (!is_embedded) {
    files.emplace_back(sibling(build, ".weights")).write(stamp + std::string(kWeightsHeaderBytes - stamp.size(), '\0'));
    files.back().write(contents.weights.bytes());
  }
  std::vector<std::string> paths;
  for (OutputFile& file : files) {
    file.commit();
    paths.push_back(file.path());
  }
  if (build.form != Form::archive) make_runnable(build.path);
  return paths;
}

}  // namespace tenon::library
