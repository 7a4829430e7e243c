/* Uses all of libtenon, beside a built library, on the models that test_install.py writes. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <tenon/tenon.h>

#include "built.h"

static tenon_error error;

static int fails(tenon_status status, tenon_status expected, const char* words) {
  return status == expected && strstr(error.message, words) != NULL;
}

static tenon_model* compiled(const char* path, const char* const* options) {
  tenon_model* model = NULL;
  assert(tenon_compile(path, options, &model, &error) == TENON_OK);
  return model;
}

static const float kX[] = {1, 0, 3, 0, 5, 6};

static void* run_often(void* model) {
  for (int64_t round = 0; round < 200; ++round) {
    const tenon_tensor x = {kX, TENON_F32, 1, {1 + round % 6}};
    tenon_tensor y;
    assert(tenon_run(model, &x, &y, NULL) == TENON_OK && y.shape[0] == x.shape[0]);
    assert(((const float*)y.data)[round % 6] == 3 * kX[round % 6]);
    tenon_release(model, &y);
    assert(y.data == NULL);
  }
  return NULL;
}

static void test_ports_and_threads(void) {
  tenon_model* model = compiled("scale.tn", (const char*[]){"--set", "factor=3.0", "--threads=2", "--no-cache", NULL});
  const tenon_signature* signature = tenon_signature_of(model);
  assert(strcmp(signature->name, "scale") == 0 && signature->input_count == 1 && signature->output_count == 1);
  assert(signature->inputs[0].shape[0] == -1 && strcmp(signature->inputs[0].size_names[0], "N") == 0);
  assert(tenon_find_input(model, "x") == 0 && tenon_find_output(model, "y") == 0 &&
         tenon_find_output(model, "x") == -1);
  const tenon_stats stats = tenon_stats_of(model);
  assert(stats.kernels == 1 && stats.compiled == 1 && stats.threads == 2 && stats.compile_seconds > 0);
  assert(strstr(tenon_plan_text(model), "multiply") != NULL && tenon_plan_json(model)[0] == '{');
  pthread_t threads[3];
  for (int number = 0; number < 3; ++number) assert(pthread_create(&threads[number], NULL, run_often, model) == 0);
  for (int number = 0; number < 3; ++number) pthread_join(threads[number], NULL);
  tenon_close(model);

  model = compiled("scale.tn", (const char*[]){"--dim", "N=6", NULL});
  assert(tenon_signature_of(model)->outputs[0].shape[0] == 6);
  tenon_close(model);
}

static void test_refusals(void) {
  tenon_model* model = compiled("scale.tn", NULL);
  const struct {
    tenon_tensor x;
    const char* words;
  } cases[] = {
      {{0}, "input 'x' is missing"},
      {{kX, TENON_I32, 1, {6}}, "must be f32[N]"},
      {{kX, TENON_F32, 2, {2, 3}}, "must be f32[N]"},
      {{kX, (tenon_type)99, 1, {6}}, "no element type 99"},
      {{kX, TENON_F32, 33, {6}}, "its rank"},
      {{kX, TENON_F32, 1, {-1}}, "input 'x'"},
      {{NULL, TENON_F32, 1, {6}}, "its data is null"},
  };
  for (size_t number = 0; number < sizeof cases / sizeof cases[0]; ++number) {
    tenon_tensor y = {kX};
    assert(fails(tenon_run(model, &cases[number].x, &y, &error), TENON_BAD_INPUT, cases[number].words) &&
           y.data == NULL);
  }
  tenon_tensor y;
  assert(fails(tenon_run(model, NULL, &y, &error), TENON_BAD_CALL, "inputs is null"));
  assert(tenon_run(NULL, NULL, NULL, NULL) == TENON_BAD_CALL);
  assert(tenon_run(model, &(tenon_tensor){NULL, TENON_F32, 1, {0}}, &y, &error) == TENON_OK && y.shape[0] == 0);
  tenon_close(model);

  assert(fails(tenon_compile("absent.onnx", NULL, &model, &error), TENON_BAD_MODEL, "absent.onnx") && model == NULL);
  assert(fails(tenon_compile("wrong.tn", NULL, &model, &error), TENON_BAD_MODEL, "wrong.tn:1:"));
  assert(strlen(error.message) == sizeof error.message - 1);
  assert(fails(tenon_compile_bytes("<html>", 6, NULL, &model, &error), TENON_BAD_MODEL, "HTML"));
  assert(fails(tenon_compile("scale.tn", (const char*[]){"--fast", NULL}, &model, &error), TENON_BAD_CALL, "--fast"));
  assert(fails(tenon_compile("scale.tn", (const char*[]){"--help", NULL}, &model, &error), TENON_BAD_CALL, "--help"));
  assert(tenon_compile(NULL, NULL, &model, NULL) == TENON_BAD_CALL);
  assert(tenon_compile("scale.tn", NULL, NULL, NULL) == TENON_BAD_CALL);
  tenon_close(NULL);
}

static void test_sizes_from_data(void) {
  tenon_model* model = compiled("nonzero.onnx", NULL);
  const tenon_tensor x = {kX, TENON_F32, 1, {6}};
  const int64_t expected[] = {0, 2, 4, 5};
  tenon_tensor y;
  assert(tenon_signature_of(model)->outputs[0].shape[1] == -1);
  assert(tenon_run(model, &x, &y, &error) == TENON_OK && y.type == TENON_I64 && y.rank == 2 && y.shape[1] == 4);
  assert(memcmp(y.data, expected, sizeof expected) == 0);

  int64_t memory[4];
  tenon_buffer buffer = {memory, 8};
  const tenon_run_options options = {.buffers = &buffer};
  assert(fails(tenon_run_with(model, &x, &y, &options, &error), TENON_OUTPUT_TOO_LARGE, "needs 32 bytes"));
  assert(buffer.bytes == sizeof memory && tenon_run_with(model, &x, &y, &options, &error) == TENON_OK);
  assert(y.data == memory && memcmp(memory, expected, sizeof expected) == 0);
  tenon_close(model);
}

static int has_counted_down(void* count) { return atomic_fetch_sub((atomic_int*)count, 1) == 0; }

static void test_stopping(void) {
  tenon_model* model = compiled("loop.onnx", NULL);
  int64_t turns = INT64_MAX;
  const tenon_tensor inputs[] = {{&turns, TENON_I64}, {kX, TENON_F32, 1, {6}}};
  atomic_int count = 100;
  const tenon_run_options options = {.context = &count, .is_stopped = has_counted_down};
  tenon_tensor y;
  assert(fails(tenon_run_with(model, inputs, &y, &options, &error), TENON_STOPPED, "stopped"));
  turns = 3;
  assert(tenon_run(model, inputs, &y, &error) == TENON_OK && ((const float*)y.data)[2] == -3);
  tenon_close(model);
}

static void test_beside_a_built_library(void) {
  const tenon_tensor x = {kX, TENON_F32, 1, {6}};
  built_model* built = NULL;
  tenon_tensor theirs;
  assert(built_open(NULL, &built, &error) == TENON_OK && built_run(built, &x, &theirs, &error) == TENON_OK);
  tenon_model* model = compiled("scale.tn", NULL);
  tenon_tensor ours;
  assert(tenon_run(model, &x, &ours, &error) == TENON_OK && memcmp(ours.data, theirs.data, sizeof kX) == 0);
  built_release(&theirs);
  built_close(built);
  tenon_close(model);
}

int main(void) {
  assert(tenon_api_version() == TENON_API_VERSION && strchr(tenon_version(), '.') != NULL);
  test_ports_and_threads();
  test_refusals();
  test_sizes_from_data();
  test_stopping();
  test_beside_a_built_library();
  return 0;
}
