#include "driver/library/loaded.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "backend/cpu/targets.h"
#include "driver/library/c/interface.h"
#include "driver/library/c/state_interface.h"
#include "driver/run_watcher.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::library {
namespace {

constexpr int kMostOpenBuilds = 256;

/// The numbers are part of the format, so the element types must keep their order.
constexpr tenon_type c_type(DType dtype) { return static_cast<tenon_type>(static_cast<int>(dtype) + 1); }
static_assert(c_type(DType::f32) == TENON_F32 && c_type(DType::complex128) == TENON_COMPLEX128 &&
              c_type(DType::uint2) == TENON_UINT2 && kMaxRank == TENON_MAX_RANK);

DType dtype_of(const tenon_port& port) { return static_cast<DType>(port.type - 1); }
Extents extents_of(const tenon_port& port) { return {port.shape, port.shape + port.rank}; }

std::span<const tenon_port> ports_of(const tenon_state_library* library) {
  int32_t count = 0;
  const tenon_port* ports = library != nullptr ? library->states(&count) : nullptr;
  return {ports, static_cast<size_t>(count)};
}

}  // namespace

bool is_built_file(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(8, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.starts_with("\177ELF") || start == "!<arch>\n";
}

Blueprint load_built(const std::string& path, const std::string& weights) {
  Description description = read_description(path);
  if (!weights.empty() && description.weights_file.empty())
    fail("{} has its weights embedded, so it takes no others", path);
  Blueprint model;
  for (const Port& port : description.inputs) model.first.graph.add_input(port.name, port.type);
  for (Requirement& requirement : description.requirements) model.first.graph.require(std::move(requirement));
  model.inputs = std::move(description.inputs);
  model.outputs = std::move(description.outputs);
  model.prebuilt = {path, weights};
  return model;
}

void check_options(const Prebuilt& built, const CompileOptions& options) {
  if (options.backend != "cpu" || !options.dims.empty() || !options.disabled_passes.empty() ||
      !options.dump_after.empty())
    fail("{} is already built, so only its threads, its target and its weights file can be chosen", built.path);
}

LoadedLibrary::LoadedLibrary(const Prebuilt& built, const CompileOptions& options)
    : description_(read_description(built.path)) {
  const auto& [path, weights] = built;
  check_options(built, options);
  if (description_.is_program) fail("{} is a program, which runs by itself; see its --help", path);
  if (description_.plan.backend == "cpu" && !cpu::is_host_architecture(cpu::find_target(description_.targets[0])))
    fail("{} has code for {}, which this processor cannot run", path, join(description_.targets, " and "));

  load(path);
  const tenon_options chosen{options.threads, weights.empty() ? nullptr : weights.c_str(),
                             options.target == "native" ? nullptr : options.target.c_str()};
  void* model = nullptr;
  tenon_error error;
  if (table_->open(&chosen, &model, &error) != TENON_OK) throw Error(error.message);
  model_ = {model, table_->close};
  description_.plan.target = table_->target(model);
  plan_ = std::make_shared<const PlanSummary>(std::move(description_.plan));
}

/// The loader knows a library by its path, so while an earlier build is open, a later one needs another spelling.
void LoadedLibrary::load(const std::string& path) {
  std::string spelling = std::filesystem::absolute(path);
  for (int attempt = 0; attempt < kMostOpenBuilds; ++attempt, spelling.insert(0, "/.")) {
    void* handle = dlopen(spelling.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) fail("cannot load {}: {}", path, dlerror());
    handle_ = {handle, dlclose};
    const auto entry = reinterpret_cast<const tenon_library* (*)()>(dlsym(handle, "tenon_library_1"));
    if (entry == nullptr)
      fail("{} has a built model linked into it, but is not itself a library that 'tenon build' made", path);
    table_ = entry();
    const auto states = reinterpret_cast<const tenon_state_library* (*)()>(dlsym(handle, "tenon_state_library_1"));
    states_ = states != nullptr ? states() : nullptr;
    if (table_->identity == description_.identity) return;
  }
  fail("{} changed while it was being opened, or {} other builds at that path are still open", path, kMostOpenBuilds);
}

int LoadedLibrary::threads() const { return table_->threads(model_.get()); }

void LoadedLibrary::reset() const {
  if (states_ != nullptr) states_->reset(model_.get());
}

std::vector<NamedTensor> LoadedLibrary::state() const {
  std::vector<NamedTensor> tensors;
  for (const tenon_port& port : ports_of(states_)) {
    Tensor tensor = Tensor::allocate(dtype_of(port), extents_of(port));
    tenon_error error;
    if (states_->read(model_.get(), port.name, tensor.mutable_data(), tensor.bytes(), &error) != TENON_OK)
      throw Error(error.message);
    tensors.push_back({port.name, std::move(tensor)});
  }
  return tensors;
}

void LoadedLibrary::set_state(const std::string& name, const Tensor& tensor) const {
  const std::span<const tenon_port> ports = ports_of(states_);
  const auto port = std::ranges::find_if(ports, [&](const tenon_port& one) { return name == one.name; });
  if (port == ports.end()) fail("the model has no state '{}'", name);
  if (tensor.dtype() != dtype_of(*port) || tensor.extents() != extents_of(*port)) {
    fail("the state '{}' must be {}, but is {}", name, describe(dtype_of(*port), extents_of(*port)),
         describe(tensor.dtype(), tensor.extents()));
  }
  tenon_error error;
  if (states_->write(model_.get(), port->name, tensor.data(), tensor.bytes(), &error) != TENON_OK)
    throw Error(error.message);
}

std::vector<Tensor> LoadedLibrary::run(std::span<const Tensor* const> inputs, const RunOptions& options) const {
  std::vector<Tensor> aligned;
  std::vector<tenon_tensor> given(inputs.size());
  for (size_t position = 0; position < inputs.size(); ++position) {
    const Tensor* input = inputs[position];
    if (input == nullptr) continue;
    if (input->extents().size() > kMaxRank)
      fail("input '{}' has more than {} axes", description_.inputs[position].name, kMaxRank);
    const bool is_aligned = reinterpret_cast<uintptr_t>(input->data()) % size_of(part_type(input->dtype())) == 0;
    given[position] = {is_aligned ? input->data() : aligned.emplace_back(input->clone()).data(), c_type(input->dtype()),
                       static_cast<int32_t>(input->extents().size())};
    std::ranges::copy(input->extents(), given[position].shape);
  }
  std::vector<tenon_tensor> results(description_.outputs.size());
  tenon_error error;
  RunWatcher watcher(options, plan_);
  const auto is_stopped = [](void* context) {
    return static_cast<int>(static_cast<RunWatcher*>(context)->is_stopped());
  };
  const auto observe = [](void* context, int32_t step) { static_cast<RunWatcher*>(context)->observe(step); };
  const tenon_run_options watching{nullptr, &watcher, is_stopped, options.timeline != nullptr ? +observe : nullptr};
  if (table_->run_with(model_.get(), given.data(), results.data(), &watching, &error) != TENON_OK) {
    watcher.rethrow();
    throw Error(error.message);
  }

  std::vector<Tensor> outputs;
  for (const tenon_tensor& result : results) {
    void* data = const_cast<void*>(result.data);
    outputs.push_back(Tensor::borrow(description_.outputs[outputs.size()].type.dtype,
                                     {result.shape, result.shape + result.rank}, data,
                                     std::shared_ptr<void>(data, std::free)));
  }
  return outputs;
}

}  // namespace tenon::library
