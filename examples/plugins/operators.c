/* Two operators, which model.tn uses and an ONNX model finds in the domain "com.example".

     cc -O2 -shared -fPIC operators.c -o liboperators.so -lm
     tenon run model.tn --plugin liboperators.so */
#include <math.h>
#include <tenon/plugin.h>

/* softcap(x, limit) is limit * tanh(x / limit). It has a gradient. */

static double limit_of(const tenon_call* call) {
  const tenon_attribute* limit = tenon_find_attribute(call, "limit");
  return limit != NULL && limit->reals != NULL ? limit->reals[0] : 0;
}

static tenon_status softcap_shape(const tenon_call* call, tenon_sizes* sizes, tenon_tensor* results,
                                  tenon_error* error) {
  (void)sizes;
  if (call->input_count != 1 || call->inputs[0].type != TENON_F32)
    return tenon_refuse(error, "it takes one f32 tensor");
  if (!(limit_of(call) > 0)) return tenon_refuse(error, "it needs a positive 'limit'");
  results[0] = call->inputs[0];
  return TENON_OK;
}

static tenon_status softcap(const tenon_call* call, void* const* outputs, tenon_error* error) {
  (void)error;
  const float* x = call->inputs[0].data;
  float* y = outputs[0];
  const float limit = (float)limit_of(call);
  const int64_t count = tenon_element_count(&call->inputs[0]);
  for (int64_t at = 0; at < count; ++at) y[at] = limit * tanhf(x[at] / limit);
  return TENON_OK;
}

static tenon_status softcap_gradient(const tenon_call* call, void* const* outputs, tenon_error* error) {
  (void)error;
  const float* y = call->inputs[1].data;
  const float* y_gradient = call->inputs[2].data;
  float* x_gradient = outputs[0];
  const float limit = (float)limit_of(call);
  const int64_t count = tenon_element_count(&call->inputs[0]);
  for (int64_t at = 0; at < count; ++at) x_gradient[at] = y_gradient[at] * (1 - y[at] * y[at] / (limit * limit));
  return TENON_OK;
}

/* rises(x) gives the differences between neighbours in a vector, and the places of the positive ones. The first
   result's size follows from the input's, and the second's depends on its values. */

static tenon_status rises_shape(const tenon_call* call, tenon_sizes* sizes, tenon_tensor* results, tenon_error* error) {
  if (call->input_count != 1 || call->inputs[0].type != TENON_F32 || call->inputs[0].rank != 1)
    return tenon_refuse(error, "it takes one f32 vector");
  const int64_t length = call->inputs[0].shape[0];
  sizes->require(sizes, 2, TENON_AT_MOST, length, "rises needs at least {0} elements, but got {1}");
  results[0] = (tenon_tensor){NULL, TENON_F32, 1, {sizes->combine(sizes, length, TENON_SUBTRACT, 1)}};
  results[1] = (tenon_tensor){NULL, TENON_I64, 1, {TENON_MEASURED}};
  return TENON_OK;
}

static tenon_status rises_measure(const tenon_call* call, int64_t* sizes, tenon_error* error) {
  (void)error;
  const float* x = call->inputs[0].data;
  sizes[0] = 0;
  for (int64_t at = 1; at < call->inputs[0].shape[0]; ++at) sizes[0] += x[at] > x[at - 1];
  return TENON_OK;
}

static tenon_status rises(const tenon_call* call, void* const* outputs, tenon_error* error) {
  const float* x = call->inputs[0].data;
  float* differences = outputs[0];
  int64_t* places = outputs[1];
  for (int64_t at = 0; at < call->results[0].shape[0]; ++at) {
    if (isnan(x[at]) || isnan(x[at + 1])) return tenon_refuse(error, "its input holds a NaN");
    differences[at] = x[at + 1] - x[at];
    if (x[at + 1] > x[at]) *places++ = at;
  }
  return TENON_OK;
}

static const tenon_operator operators[] = {
    {"com.example", "softcap", .shape_rule = softcap_shape, .compute = softcap, .gradient = softcap_gradient},
    {"com.example", "rises", .shape_rule = rises_shape, .compute = rises, .measure = rises_measure},
};

const tenon_plugin* tenon_plugin_main(void) {
  static const tenon_plugin plugin = {TENON_PLUGIN_VERSION, .operator_count = 2, .operators = operators};
  return &plugin;
}
