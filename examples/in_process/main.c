/* Compiles a model with libtenon, runs it on zeros with 1 for each open size, and prints its outputs' shapes. */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

enum { WIDEST_ELEMENT = 16 };

static tenon_tensor zeros_for(const tenon_port* port) {
  tenon_tensor tensor = {.type = port->type, .rank = port->rank};
  size_t count = 1;
  for (int axis = 0; axis < port->rank; ++axis) {
    tensor.shape[axis] = port->shape[axis] < 0 ? 1 : port->shape[axis];
    count *= (size_t)tensor.shape[axis];
  }
  tensor.data = calloc(count + 1, WIDEST_ELEMENT);
  return tensor;
}

static tenon_status run_on_zeros(tenon_model* model, tenon_error* error) {
  const tenon_signature* signature = tenon_signature_of(model);
  tenon_tensor inputs[signature->input_count + 1];
  tenon_tensor outputs[signature->output_count];
  for (int input = 0; input < signature->input_count; ++input) inputs[input] = zeros_for(&signature->inputs[input]);

  const tenon_status status = tenon_run(model, inputs, outputs, error);
  for (int output = 0; status == TENON_OK && output < signature->output_count; ++output) {
    printf("%s:", signature->outputs[output].name);
    for (int axis = 0; axis < outputs[output].rank; ++axis) printf(" %lld", (long long)outputs[output].shape[axis]);
    printf("\n");
  }
  tenon_release(model, outputs);
  for (int input = 0; input < signature->input_count; ++input) free((void*)inputs[input].data);
  return status;
}

int main(int argc, const char** argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: %s MODEL [OPTIONS]\n", argv[0]);
    return 2;
  }
  tenon_model* model = NULL;
  tenon_error error;
  tenon_status status = tenon_compile(argv[1], argv + 2, &model, &error);
  if (status == TENON_OK) status = run_on_zeros(model, &error);
  if (status != TENON_OK) fprintf(stderr, "%s\n", error.message);
  tenon_close(model);
  return status == TENON_OK ? 0 : 1;
}
