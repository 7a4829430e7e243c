#include "capi/tenon.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <new>
#include <unordered_map>
#include <utility>

#include "capi/conversion.h"
#include "cli/model_arguments.h"
#include "driver/load.h"
#include "driver/report.h"
#include "support/error.h"

struct tenon_model {
  tenon_model(tenon::Blueprint blueprint, const tenon::CompileOptions& options, std::string name)
      : model(std::move(blueprint), options), signature(std::move(name), model) {}

  tenon::Model model;
  tenon::capi::Signature signature;

  std::mutex mutex;
  std::unordered_multimap<const void*, tenon::Tensor> lent;  ///< Outputs that have not been released.
  std::string plan_text;
  std::string plan_json;
};

namespace tenon::capi {
namespace {

/// A failure whose status does not follow from its type.
class Refusal : public Error {
 public:
  Refusal(tenon_status status, const std::string& message) : Error(message), status(status) {}
  tenon_status status;
};

/// A message that is too long ends in dots, after a whole character.
tenon_status report(tenon_error* error, tenon_status status, std::string_view message) {
  if (error == nullptr) return status;
  const std::string_view ending = message.size() < sizeof error->message ? "" : "...";
  size_t length = std::min(message.size(), sizeof error->message - 1 - ending.size());
  while (length > 0 && length < message.size() && (message[length] & 0xc0) == 0x80) --length;
  *std::ranges::copy(ending, std::copy_n(message.begin(), length, error->message)).out = '\0';
  return status;
}

/// Does `work`, and turns what it throws into a status. `blame` is that of an `Error`.
template <typename Work>
tenon_status attempt(tenon_error* error, tenon_status blame, const Work& work) {
  try {
    work();
    return TENON_OK;
  } catch (const Refusal& refusal) {
    return report(error, refusal.status, refusal.what());
  } catch (const cli::UsageError& wrong) {
    return report(error, TENON_BAD_CALL, wrong.what());
  } catch (const Error& fault) {
    const std::string_view message = fault.what();
    return report(error, message.find("out of memory: ") != std::string_view::npos ? TENON_OUT_OF_MEMORY : blame,
                  message);
  } catch (const std::bad_alloc&) {
    return report(error, TENON_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& fault) {
    return report(error, TENON_INTERNAL_ERROR, fault.what());
  }
}

void require(const void* pointer, std::string_view name) {
  if (pointer == nullptr) cli::misuse("{} is null", name);
}

/// The command line's own parser reads the options, so that the two cannot drift apart.
cli::ModelArguments parse(const char* const* options) {
  std::vector<const char*> words = {"model"};
  for (; options != nullptr && *options != nullptr; ++options) {
    const std::string_view word = *options;
    if (word.starts_with("-h") || word.starts_with("--help")) cli::misuse("unexpected argument '{}'", word);
    words.push_back(*options);
  }
  cli::ModelArguments arguments;
  cli::Parser parser("", "", words);
  arguments.declare_model(parser, "");
  arguments.declare_compilation(parser);
  parser.parse();
  return arguments;
}

tenon_status compile(const char* const* options, const char* path, tenon_model** model, tenon_error* error,
                     const std::function<Blueprint(const lang::Options&)>& load) {
  return attempt(error, TENON_BAD_MODEL, [&] {
    require(static_cast<const void*>(model), "the place for the model");
    *model = nullptr;
    require(path, "the path");
    const cli::ModelArguments arguments = parse(options);
    *model = new tenon_model(load(arguments.program), arguments.specialised(), std::filesystem::path(path).stem());
  });
}

std::vector<Tensor> run(const Model& model, const tenon_tensor* inputs, const tenon_run_options& given) {
  if (given.observe != nullptr) cli::misuse("only a built library's own functions take 'observe'");
  RunOptions options;
  if (given.is_stopped != nullptr) {
    options.is_stopped = [&] {
      if (given.is_stopped(given.context) != 0) throw Refusal(TENON_STOPPED, "the run was stopped");
      return false;
    };
  }
  return model.run(borrow_inputs(model.inputs(), inputs), options);
}

/// Moves each result to the caller's buffer, or sets the size of each buffer that is too small.
void copy_to_buffers(std::vector<Tensor>& results, std::span<const Port> ports, tenon_buffer* buffers) {
  std::string refusal;
  for (size_t position = 0; position < results.size(); ++position) {
    const size_t needed = results[position].bytes();
    tenon_buffer& buffer = buffers[position];
    if (buffer.bytes >= needed && needed > 0) require(buffer.data, "a buffer's data");
    if (buffer.bytes >= needed) continue;
    if (refusal.empty())
      refusal =
          fmt::format("output '{}' needs {} bytes, but its buffer has {}", ports[position].name, needed, buffer.bytes);
    buffer.bytes = needed;
  }
  if (!refusal.empty()) throw Refusal(TENON_OUTPUT_TOO_LARGE, refusal);
  for (Tensor& result : results) {
    void* data = (buffers++)->data;
    std::copy_n(result.data(), result.bytes(), static_cast<std::byte*>(data));
    result = Tensor::borrow(result.dtype(), result.extents(), data);
  }
}

int32_t position_of(std::span<const Port> ports, const char* name) {
  const auto found = name != nullptr ? std::ranges::find(ports, std::string_view(name), &Port::name) : ports.end();
  return found != ports.end() ? static_cast<int32_t>(found - ports.begin()) : -1;
}

const char* kept_text(tenon_model* model, std::string tenon_model::* place, std::string (*write)(const PlanSummary&)) {
  const char* text = nullptr;
  attempt(nullptr, TENON_BAD_MODEL, [&] {
    require(model, "the model");
    const std::scoped_lock lock(model->mutex);
    if ((model->*place).empty()) model->*place = write(model->model.plan());
    text = (model->*place).c_str();
  });
  return text;
}

}  // namespace
}  // namespace tenon::capi

using namespace tenon;
using namespace tenon::capi;

const char* tenon_version() { return TENON_VERSION; }
int32_t tenon_api_version() { return TENON_API_VERSION; }

tenon_status tenon_compile(const char* path, const char* const* options, tenon_model** model, tenon_error* error) {
  return compile(options, path, model, error, [&](const lang::Options& program) { return load_model(path, program); });
}

tenon_status tenon_compile_bytes(const void* bytes, size_t length, const char* const* options, tenon_model** model,
                                 tenon_error* error) {
  return compile(options, "model", model, error, [&](const lang::Options& program) {
    require(bytes, "the pointer to the bytes");
    const auto copy = std::make_shared<const std::string>(static_cast<const char*>(bytes), length);
    return load_model(*copy, copy, program);
  });
}

const tenon_signature* tenon_signature_of(const tenon_model* model) {
  return model != nullptr ? &model->signature.get() : nullptr;
}

int32_t tenon_find_input(const tenon_model* model, const char* name) {
  return model != nullptr ? position_of(model->model.inputs(), name) : -1;
}

int32_t tenon_find_output(const tenon_model* model, const char* name) {
  return model != nullptr ? position_of(model->model.outputs(), name) : -1;
}

tenon_status tenon_run(tenon_model* model, const tenon_tensor* inputs, tenon_tensor* outputs, tenon_error* error) {
  return tenon_run_with(model, inputs, outputs, nullptr, error);
}

tenon_status tenon_run_with(tenon_model* model, const tenon_tensor* inputs, tenon_tensor* outputs,
                            const tenon_run_options* options, tenon_error* error) {
  const tenon_run_options chosen = options != nullptr ? *options : tenon_run_options{};
  const tenon_status status = attempt(error, TENON_BAD_INPUT, [&] {
    require(model, "the model");
    require(outputs, "the array of outputs");
    if (!model->model.inputs().empty()) require(inputs, "the array of inputs");
    std::vector<Tensor> results = run(model->model, inputs, chosen);
    if (chosen.buffers != nullptr) copy_to_buffers(results, model->model.outputs(), chosen.buffers);
    std::ranges::transform(results, outputs, view_of);
    if (chosen.buffers != nullptr) return;
    const std::scoped_lock lock(model->mutex);
    for (const Tensor& result : results) model->lent.emplace(result.data(), result);
  });
  if (status != TENON_OK && model != nullptr && outputs != nullptr)
    std::fill_n(outputs, model->model.outputs().size(), tenon_tensor{});
  return status;
}

void tenon_release(tenon_model* model, tenon_tensor* outputs) {
  if (model == nullptr || outputs == nullptr) return;
  const std::scoped_lock lock(model->mutex);
  for (tenon_tensor& output : std::span(outputs, model->model.outputs().size())) {
    if (const auto found = model->lent.find(output.data); found != model->lent.end()) model->lent.erase(found);
    output = {};
  }
}

tenon_stats tenon_stats_of(const tenon_model* model) {
  if (model == nullptr) return {};
  const Stats stats = model->model.stats();
  return {stats.kernels, stats.compiled, stats.fallback_nodes, model->model.threads(), stats.compile_seconds};
}

const char* tenon_plan_text(tenon_model* model) { return kept_text(model, &tenon_model::plan_text, plan_text); }
const char* tenon_plan_json(tenon_model* model) { return kept_text(model, &tenon_model::plan_json, plan_json); }

void tenon_close(tenon_model* model) { delete model; }
