/* A back end that takes the f32 sums, differences and products under @hint("pointwise"), and computes each region an
   element at a time.

     cc -O2 -shared -fPIC backend.c -o libbackend.so
     tenon plan hinted.tn --plugin libbackend.so */
#include <stdlib.h>
#include <tenon/plugin.h>

typedef enum { kLoad, kFill, kAdd, kSubtract, kMultiply } Opcode;

static Opcode opcode_of(const tenon_node* node) {
  static const char* const names[] = {"", "fill", "add", "subtract", "multiply"};
  for (int code = kFill; code <= kMultiply; ++code) {
    if (strcmp(node->operation, names[code]) == 0) return (Opcode)code;
  }
  return kLoad;
}

static int32_t claims(void* context, const tenon_graph* graph, int32_t number) {
  (void)context;
  const tenon_node* node = &graph->nodes[number];
  if (node->value.type != TENON_F32 || opcode_of(node) < kAdd) return 0;
  for (int32_t at = 0; at < node->hint_count; ++at) {
    if (strcmp(node->hints[at], "pointwise") == 0) return 1;
  }
  return 0;
}

/* A program is an opcode for each node. */
static tenon_status compile(void* context, const tenon_graph* region, void** program, tenon_error* error) {
  (void)context;
  Opcode* opcodes = malloc(region->node_count * sizeof *opcodes);
  if (opcodes == NULL) return tenon_refuse(error, "there is no memory");
  for (int32_t number = 0; number < region->node_count; ++number) opcodes[number] = opcode_of(&region->nodes[number]);
  *program = opcodes;
  return TENON_OK;
}

static float evaluate(Opcode opcode, const tenon_node* node, const float* values, int64_t at) {
  if (opcode == kLoad) return ((const float*)node->value.data)[at];
  if (opcode == kFill) return (float)node->scalar;
  const float left = values[node->operands[0]];
  const float right = values[node->operands[1]];
  return opcode == kAdd ? left + right : opcode == kSubtract ? left - right : left * right;
}

/* Nothing broadcasts by itself, so all the nodes of such a region have one shape. */
static tenon_status run(void* context, void* program, const tenon_graph* region, void* const* outputs,
                        tenon_error* error) {
  (void)context;
  const Opcode* opcodes = program;
  float* values = malloc(region->node_count * sizeof *values);
  if (values == NULL) return tenon_refuse(error, "there is no memory");
  const int64_t count = tenon_element_count(&region->nodes[0].value);
  for (int64_t at = 0; at < count; ++at) {
    for (int32_t number = 0; number < region->node_count; ++number)
      values[number] = evaluate(opcodes[number], &region->nodes[number], values, at);
    for (int32_t output = 0; output < region->output_count; ++output)
      ((float*)outputs[output])[at] = values[region->outputs[output]];
  }
  free(values);
  return TENON_OK;
}

static void release(void* context, void* program) {
  (void)context;
  free(program);
}

const tenon_plugin* tenon_plugin_main(void) {
  static const tenon_backend backend = {"pointwise", NULL, claims, compile, run, release};
  static const tenon_plugin plugin = {TENON_PLUGIN_VERSION, .backend_count = 1, .backends = &backend};
  return &plugin;
}
