/* A plugin for the tests. Macros make it faulty in one way or another. */
#include <tenon/plugin.h>

#ifndef VERSION
#define VERSION TENON_PLUGIN_VERSION
#endif
#ifndef COMPUTE
#define COMPUTE describe
#endif
#ifndef LENGTH
#define LENGTH sizes->combine(sizes, sizes->combine(sizes, length, TENON_DIVIDE, 2), TENON_MAX, 6)
#endif
#ifndef TYPE
#define TYPE TENON_F64
#endif

static tenon_status describe_shape(const tenon_call* call, tenon_sizes* sizes, tenon_tensor* results,
                                   tenon_error* error) {
  const int64_t length = call->inputs[0].shape[0];
  results[0] = (tenon_tensor){NULL, TYPE, 1, {LENGTH}};
  return TENON_OK;
}

/* Gives one number for each attribute, in the order of the names "a" to "f". */
static tenon_status describe(const tenon_call* call, void* const* outputs, tenon_error* error) {
  double* out = outputs[0];
  for (char name[2] = "a"; name[0] <= 'f'; ++name[0], ++out) {
    const tenon_attribute* found = tenon_find_attribute(call, name);
    for (int32_t at = 0; found != NULL && at < found->count; ++at) {
      if (found->integers != NULL) *out += 1000 * (double)found->integers[at];
      if (found->reals != NULL) *out += found->reals[at];
      if (found->texts != NULL) *out += (double)strlen(found->texts[at]);
      if (found->tensor != NULL) *out += ((const float*)found->tensor->data)[1];
    }
  }
  return TENON_OK;
}

static int32_t claims(void* context, const tenon_graph* graph, int32_t number) {
  return strcmp(graph->nodes[number].operation, "tanh") == 0;
}

static tenon_status compile(void* context, const tenon_graph* region, void** program, tenon_error* error) {
  return region->nodes[0].value.rank == 1 ? TENON_OK : tenon_refuse(error, "only vectors");
}

static tenon_status run(void* context, void* program, const tenon_graph* region, void* const* outputs,
                        tenon_error* error) {
  return tenon_refuse(error, "the device is gone");
}

#ifndef ANONYMOUS
const tenon_plugin* tenon_plugin_main(void) {
  static const tenon_operator entry = {"test", "describe", NULL, describe_shape, COMPUTE};
  static const tenon_backend backend = {"broken", NULL, claims, compile, run};
  static const tenon_plugin plugin = {VERSION, 1, &entry, 1, &backend};
  return &plugin;
}
#endif
