// The functions of a built library, over the runtime. It offers them as `TENON_TABLE` and `TENON_STATE_TABLE`.
#include "driver/library/c/seeded.h"
#include "driver/library/c/state.h"
#include "driver/library/c/weights_file.h"
#include "runtime/executor.h"
#include "runtime/instruction_sets.h"
#include "runtime/processors.h"

#if TENON_CUDA
#include "driver/library/c/on_cuda.h"
#endif

enum { kMostLibraryThreads = 1024, kOutputAlignment = 64 };

typedef struct {
  const BuiltCode* code;
  Pages mapping;
  Pages seeded;
  const char* weights;
  Crew* crew;
  Executor* executors[kPlanKinds];
  HeldState state;
#if TENON_CUDA
  OnCuda gpu;
#endif
} OpenModel;

static bool can_run(const OpenModel* model, const BuiltCode* code) {
#if TENON_CUDA
  return gpu_runs(&model->gpu, code);
#else
  return tenon_has_instruction_set(code->target);
#endif
}

static tenon_status choose_code(OpenModel* model, const char* wanted, tenon_error* error) {
  const char* machine = TENON_CUDA ? "GPU" : "processor";
  char names[128] = "";
  for (const BuiltCode* code = kBuilt.codes; code != kBuilt.codes + kBuilt.code_count; ++code) {
    model->code = code;
    if ((wanted == NULL || strcmp(wanted, code->target) == 0) && can_run(model, code)) return TENON_OK;
    snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", names[0] != '\0' ? " and " : "",
             code->target);
  }
  if (wanted == NULL)
    return failure(error, TENON_UNSUPPORTED_CPU, "this %s cannot run '%s', which has code for %s", machine,
                   kBuilt.signature.name, names);
  return failure(error, TENON_UNSUPPORTED_CPU, "this %s cannot run '%s' as %s; it has code for %s", machine,
                 kBuilt.signature.name, wanted, names);
}

static void close_model(void* handle) {
  OpenModel* model = handle;
  if (model == NULL) return;
  for (int kind = 0; kind < kPlanKinds; ++kind) tenon_destroy_executor(model->executors[kind]);
  if (model->crew != NULL) tenon_destroy_crew(model->crew);
  close_state(&model->state);
#if TENON_CUDA
  close_gpu(&model->gpu);
#endif
  tenon_unmap_pages(model->seeded);
  tenon_unmap_pages(model->mapping);
  free(model);
}

static tenon_status find_weights(OpenModel* model, const char* path, tenon_error* error) {
  model->weights = kBuilt.weights;
  if (kBuilt.weights == NULL) {
    const tenon_status status = map_weights(path, &model->mapping, error);
    if (status != TENON_OK) return status;
    model->weights = model->mapping.data + kWeightsHeaderBytes;
  }
  return kBuilt.seeded_count > 0 ? add_seeded_weights(&model->weights, &model->seeded, error) : TENON_OK;
}

static tenon_status add_executor(OpenModel* model, int kind, tenon_error* error) {
  Program program = {
      .plan = model->code->plans[kind], .kernels = model->code->kernels[kind], .weights = model->weights};
#if TENON_CUDA
  const tenon_status status = move_to_gpu(&model->gpu, model->code, kind, &program, error);
  if (status != TENON_OK) return status;
#endif
  if (model->crew != NULL) model->executors[kind] = tenon_create_executor(program, model->crew);
  return model->executors[kind] != NULL ? TENON_OK : failure(error, TENON_OUT_OF_MEMORY, "out of memory");
}

static tenon_status prepare_model(OpenModel* model, tenon_options options, tenon_error* error) {
  tenon_status status = TENON_OK;
#if TENON_CUDA
  status = open_gpu(&model->gpu, error);
  model->state.device = model->gpu.device;
  options.threads = 1;
#endif
  if (status == TENON_OK) status = choose_code(model, options.target, error);
  if (status == TENON_OK) status = find_weights(model, options.weights_path, error);
  if (status != TENON_OK) return status;
  const int threads = options.threads > 0 ? options.threads : tenon_available_processors();
  model->crew = tenon_create_crew(threads < kMostLibraryThreads ? threads : kMostLibraryThreads);
  for (int kind = 0; status == TENON_OK && kind < kPlanKinds && model->code->plans[kind] != NULL; ++kind)
    status = add_executor(model, kind, error);
  return status == TENON_OK ? open_state(&model->state, model->weights, error) : status;
}

static tenon_status open_model(const tenon_options* given, void** handle, tenon_error* error) {
  if (handle == NULL) return failure(error, TENON_BAD_CALL, "the place for the model is null");
  *handle = NULL;
  const tenon_options options = given != NULL ? *given : (tenon_options){0};
  if (options.threads < 0 || options.threads > kMostLibraryThreads)
    return failure(error, TENON_BAD_CALL, "the number of threads must be from 1 to %d, but is %d", kMostLibraryThreads,
                   options.threads);
  OpenModel* model = calloc(1, sizeof(OpenModel));
  if (model == NULL) return failure(error, TENON_OUT_OF_MEMORY, "out of memory");
  const tenon_status status = prepare_model(model, options, error);
  if (status == TENON_OK) {
    *handle = model;
  } else {
    close_model(model);
  }
  return status;
}

/// One run, as the runtime's callbacks see it.
typedef struct {
  const OpenModel* model;
  const tenon_tensor* inputs;
  tenon_tensor* outputs;
  tenon_run_options options;
  int32_t too_large;  ///< The output that did not fit its buffer, or -1.
  Argument* arguments;
} Request;

static tenon_tensor default_input(const OpenModel* model, int32_t input) {
  const tenon_port* port = kBuilt.signature.inputs + input;
  tenon_tensor tensor = {model->weights + kBuilt.inputs[input].default_offset, port->type, port->rank, {0}};
  for (int32_t axis = 0; axis < port->rank; ++axis) tensor.shape[axis] = kBuilt.inputs[input].default_shape[axis];
  return tensor;
}

static bool is_same_tensor(const tenon_tensor* given, tenon_tensor wanted) {
  return given->rank == wanted.rank && memcmp(given->shape, wanted.shape, wanted.rank * sizeof(int64_t)) == 0 &&
         (tensor_bytes(given) == 0 || memcmp(given->data, wanted.data, tensor_bytes(given)) == 0);
}

/// Checks all that the plan does not: it knows only shapes.
static tenon_status check_input(const OpenModel* model, int32_t input, const tenon_tensor* given, tenon_error* error) {
  const tenon_port* port = kBuilt.signature.inputs + input;
  const BuiltInput* rule = kBuilt.inputs + input;
  if (given->type == TENON_ABSENT)
    return port->has_default ? TENON_OK : failure(error, TENON_BAD_INPUT, "input '%s' is missing", port->name);
  if (given->type != port->type)
    return failure(error, TENON_BAD_INPUT, "input '%s' must be %s, but is %s", port->name, kElements[port->type].name,
                   is_element_type(given->type) ? kElements[given->type].name : "of no known type");
  if (given->rank < 0 || given->rank > TENON_MAX_RANK || tensor_bytes(given) < 0)
    return failure(error, TENON_BAD_INPUT, "input '%s' has a shape that no tensor can have", port->name);
  if (tensor_bytes(given) > 0 && (given->data == NULL || (uintptr_t)given->data % part_bytes(port->type) != 0))
    return failure(error, TENON_BAD_CALL, "the data of input '%s' is null, or not aligned for its type", port->name);
  if (rule->is_pinned && !is_same_tensor(given, default_input(model, input)))
    return failure(error, TENON_BAD_INPUT,
                   "input '%s' decides the model's shapes, so it can have no value but its default", port->name);
  if (!rule->is_pinned && !rule->is_taken[kUsualPlan] && !rule->is_taken[kGeneralPlan])
    return failure(error, TENON_BAD_INPUT,
                   "input '%s' is built in as its default; to replace it, build with '--runs any'", port->name);
  return TENON_OK;
}

static tenon_status check_request(const Request* request, tenon_error* error) {
  const tenon_signature* signature = &kBuilt.signature;
  if (request->model == NULL || (request->inputs == NULL && signature->input_count > 0))
    return failure(error, TENON_BAD_CALL, "the model or the array of inputs is null");
  for (int32_t output = 0; request->options.buffers != NULL && output < signature->output_count; ++output) {
    const tenon_buffer buffer = request->options.buffers[output];
    if ((buffer.data == NULL && buffer.bytes > 0) ||
        (uintptr_t)buffer.data % part_bytes(signature->outputs[output].type) != 0)
      return failure(error, TENON_BAD_CALL, "the buffer for output '%s' is null, or not aligned for its type",
                     signature->outputs[output].name);
  }
  tenon_status status = TENON_OK;
  for (int32_t input = 0; status == TENON_OK && input < signature->input_count; ++input)
    status = check_input(request->model, input, request->inputs + input, error);
  return status;
}

static void* give_output(void* context, int32_t output, int64_t bytes) {
  static int64_t nothing;
  Request* request = context;
  void* data = NULL;
  if (request->options.buffers == NULL) {
    if (posix_memalign(&data, kOutputAlignment, bytes > 0 ? bytes : 1) != 0) return NULL;
  } else if ((uint64_t)bytes <= request->options.buffers[output].bytes) {
    data = request->options.buffers[output].data;
  } else {
    request->options.buffers[output].bytes = bytes;
    request->too_large = output;
    return NULL;
  }
  request->outputs[output].data = data;
  return data != NULL ? data : &nothing;
}

static void describe_output(void* context, int32_t output, const int64_t* shape) {
  tenon_tensor* tensor = ((Request*)context)->outputs + output;
  tensor->type = kBuilt.signature.outputs[output].type;
  tensor->rank = kBuilt.signature.outputs[output].rank;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) tensor->shape[axis] = shape[axis];
}

static bool ask_to_stop(void* context) {
  const tenon_run_options* options = &((Request*)context)->options;
  return options->is_stopped != NULL && options->is_stopped(options->context) != 0;
}

static void tell_step(void* context, int32_t step) {
  const tenon_run_options* options = &((Request*)context)->options;
  options->observe(options->context, step);
}

static void clear_outputs(tenon_tensor* outputs) {
  for (int32_t output = 0; output < kBuilt.signature.output_count; ++output) outputs[output] = (tenon_tensor){0};
}

static void release_outputs(tenon_tensor* outputs) {
  if (outputs == NULL) return;
  for (int32_t output = 0; output < kBuilt.signature.output_count; ++output) free((void*)outputs[output].data);
  clear_outputs(outputs);
}

static bool run_plan(Request* request, int kind, Message* message) {
  Argument* argument = request->arguments;
  for (int32_t input = 0; input < kBuilt.signature.input_count; ++input) {
    const BuiltInput* rule = kBuilt.inputs + input;
    const tenon_tensor* given = request->inputs + input;
    if (!rule->is_taken[kind]) continue;
    *argument++ = given->type != TENON_ABSENT ? (Argument){given->data, given->shape, given->rank}
                                              : (Argument){request->model->weights + rule->default_offset,
                                                           rule->default_shape, kBuilt.signature.inputs[input].rank};
  }
  const Host host = {.context = request,
                     .allocate_output = give_output,
                     .shape_output = describe_output,
                     .is_stopped = ask_to_stop,
                     .observe = request->options.observe != NULL && kind == kUsualPlan ? tell_step : NULL,
                     .state = request->model->state.pages.data};
  if (tenon_execute(request->model->executors[kind], request->arguments, &host, message)) return true;
  (request->options.buffers == NULL ? release_outputs : clear_outputs)(request->outputs);
  return false;
}

static bool replaces_constant(const tenon_tensor* inputs) {
  for (int32_t input = 0; input < kBuilt.signature.input_count; ++input) {
    const BuiltInput* rule = kBuilt.inputs + input;
    if (inputs[input].type != TENON_ABSENT && !rule->is_pinned && !rule->is_taken[kUsualPlan]) return true;
  }
  return false;
}

/// The usual plan checks that sizes are as it assumes before it does any work, so trying it costs nothing.
static tenon_status run_some_plan(Request* request, tenon_error* error) {
  Message message;
  const int kind = replaces_constant(request->inputs) ? kGeneralPlan : kUsualPlan;
  if (run_plan(request, kind, &message)) return TENON_OK;
  const bool may_be_unusual = kind == kUsualPlan && kBuilt.assumes_sizes && message.failure == kBadInput;
  const bool has_general = request->model->executors[kGeneralPlan] != NULL;
  if (may_be_unusual && has_general && run_plan(request, kGeneralPlan, &message)) return TENON_OK;
  if (request->too_large >= 0)
    return failure(error, TENON_OUTPUT_TOO_LARGE, "output '%s' needs a buffer of %zu bytes",
                   kBuilt.signature.outputs[request->too_large].name,
                   request->options.buffers[request->too_large].bytes);
  if (message.failure == kDeviceFailed) return failure(error, TENON_DEVICE_FAILED, "%s", message.text);
  if (message.failure == kStopped) return failure(error, TENON_STOPPED, "%s", message.text);
  return failure(error, message.failure == kNoMemory ? TENON_OUT_OF_MEMORY : TENON_BAD_INPUT, "%s%s", message.text,
                 may_be_unusual && !has_general
                     ? " (this library was built only for runs in which sizes that meet are equal)"
                     : "");
}

static tenon_status run_model(void* model, const tenon_tensor* inputs, tenon_tensor* outputs,
                              const tenon_run_options* options, tenon_error* error) {
  if (outputs == NULL && kBuilt.signature.output_count > 0)
    return failure(error, TENON_BAD_CALL, "the array of outputs is null");
  clear_outputs(outputs);
  Request request = {.model = model, .inputs = inputs, .outputs = outputs, .too_large = -1};
  if (options != NULL) request.options = *options;
  const tenon_status checked = check_request(&request, error);
  if (checked != TENON_OK) return checked;
  enum { kFew = 16 };
  Argument few[kFew];
  request.arguments =
      kBuilt.signature.input_count <= kFew ? few : calloc(kBuilt.signature.input_count, sizeof(Argument));
  if (request.arguments == NULL) return failure(error, TENON_OUT_OF_MEMORY, "out of memory");
  lock_state(&((OpenModel*)model)->state);
  const tenon_status status = run_some_plan(&request, error);
  unlock_state(&((OpenModel*)model)->state);
  if (request.arguments != few) free(request.arguments);
  return status;
}

static const char* model_target(const void* model) { return ((const OpenModel*)model)->code->target; }
static int32_t model_threads(const void* model) { return tenon_crew_threads(((const OpenModel*)model)->crew); }

__attribute__((visibility("hidden")))
const tenon_library TENON_TABLE = {kBuilt.identity, &kBuilt.signature, open_model,    run_model,
                                   release_outputs, model_target,      model_threads, close_model};

static const tenon_port* list_states(int32_t* count) {
  if (count != NULL) *count = kBuiltState.count;
  return kBuiltState.ports;
}

static void reset_model(void* handle) {
  OpenModel* model = handle;
  if (model != NULL) restart_state(&model->state, model->weights);
}

static tenon_status read_state(void* model, const char* name, void* data, size_t bytes, tenon_error* error) {
  return copy_state(model != NULL ? &((OpenModel*)model)->state : NULL, name, data, NULL, bytes, error);
}

static tenon_status write_state(void* model, const char* name, const void* data, size_t bytes, tenon_error* error) {
  return copy_state(model != NULL ? &((OpenModel*)model)->state : NULL, name, NULL, data, bytes, error);
}

__attribute__((visibility("hidden")))
const tenon_state_library TENON_STATE_TABLE = {list_states, reset_model, read_state, write_state};
