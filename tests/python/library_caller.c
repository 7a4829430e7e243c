// Calls two built models of test_build.py through their headers, rightly and wrongly.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mixed.h"
#include "transformer.h"

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

enum { kCallers = 4, kRuns = 20, kLength = 40 };

static transformer_model* shared_model;
static int64_t tokens[kLength];
static tenon_tensor first_logits;

static void* call_repeatedly(void* unused) {
  for (int run = 0; run < kRuns; ++run) {
    // The model is causal, so a shorter text has the same first rows.
    const tenon_tensor input = {tokens, TENON_I64, 2, {1, kLength - run}};
    tenon_tensor logits;
    CHECK(transformer_run(shared_model, &input, &logits, NULL) == TENON_OK && logits.shape[1] == kLength - run);
    CHECK(memcmp(logits.data, first_logits.data, (kLength - run) * logits.shape[2] * sizeof(float)) == 0);
    transformer_release(&logits);
  }
  return unused;
}

static void check_threads(void) {
  for (int position = 0; position < kLength; ++position) tokens[position] = position * 7 % 256;
  const tenon_tensor input = {tokens, TENON_I64, 2, {1, kLength}};
  CHECK(transformer_open(&(tenon_options){.threads = 2}, &shared_model, NULL) == TENON_OK);
  CHECK(transformer_run(shared_model, &input, &first_logits, NULL) == TENON_OK);
  pthread_t callers[kCallers];
  for (int caller = 0; caller < kCallers; ++caller)
    CHECK(pthread_create(&callers[caller], NULL, call_repeatedly, NULL) == 0);
  for (int caller = 0; caller < kCallers; ++caller) pthread_join(callers[caller], NULL);
  transformer_close(shared_model);
  transformer_release(&first_logits);
}

static void check_opening(void) {
  tenon_error error;
  transformer_model* model = NULL;
  CHECK(transformer_open(NULL, NULL, &error) == TENON_BAD_CALL);
  CHECK(transformer_open(&(tenon_options){.threads = -1}, &model, &error) == TENON_BAD_CALL && model == NULL);
  CHECK(transformer_open(&(tenon_options){.target = "z80"}, &model, &error) == TENON_UNSUPPORTED_CPU);
  CHECK(transformer_open(&(tenon_options){.weights_path = "/"}, &model, &error) == TENON_BAD_WEIGHTS);
  transformer_close(NULL);
  const tenon_port* logits = &transformer_signature()->outputs[TRANSFORMER_OUTPUT_LOGITS];
  CHECK(logits->type == TENON_F32 && logits->shape[1] == -1 && logits->shape[2] == 256);
  CHECK(strcmp(logits->name, "logits") == 0 && strcmp(logits->size_names[1], "Length") == 0);
}

static const float kRows[] = {1, 2, 3, 4, 5, 6};
static const int64_t kPicks[] = {1, 9};

/// A good run, but for the input `picks`.
static tenon_status run_picking(mixed_model* model, tenon_tensor picks, tenon_buffer* buffer, tenon_tensor* z,
                                tenon_error* error) {
  const tenon_tensor rows = {kRows, TENON_F32, 2, {2, 3}};
  const tenon_tensor inputs[MIXED_INPUTS] = {
      [MIXED_INPUT_X] = rows, [MIXED_INPUT_Y] = rows, [MIXED_INPUT_PICKS] = picks};
  return buffer == NULL ? mixed_run(model, inputs, z, error)
                        : mixed_run_with(model, inputs, z, &(tenon_run_options){.buffers = buffer}, error);
}

static void check_running(mixed_model* model) {
  const struct {
    tenon_tensor picks;
    tenon_status status;
    const char* words;
  } wrong[] = {
      {{0}, TENON_BAD_INPUT, "missing"},
      {{kPicks, TENON_I32, 1, {1}}, TENON_BAD_INPUT, "must be i64, but is i32"},
      {{kPicks, (tenon_type)99, 1, {1}}, TENON_BAD_INPUT, "no known type"},
      {{kPicks, TENON_I64, 2, {1, 1}}, TENON_BAD_INPUT, "picks"},
      {{kPicks, TENON_I64, 33, {1}}, TENON_BAD_INPUT, "shape"},
      {{kPicks, TENON_I64, 1, {-1}}, TENON_BAD_INPUT, "shape"},
      {{kPicks, TENON_I64, 1, {INT64_MAX}}, TENON_BAD_INPUT, "shape"},
      {{kPicks, TENON_I64, 1, {2}}, TENON_BAD_INPUT, "9"},
      {{NULL, TENON_I64, 1, {1}}, TENON_BAD_CALL, "null"},
      {{(const char*)kPicks + 1, TENON_I64, 1, {1}}, TENON_BAD_CALL, "aligned"},
  };
  tenon_error error;
  tenon_tensor z;
  for (size_t which = 0; which < sizeof wrong / sizeof *wrong; ++which) {
    CHECK(run_picking(model, wrong[which].picks, NULL, &z, &error) == wrong[which].status);
    CHECK(strstr(error.message, wrong[which].words) != NULL && z.data == NULL);
  }
  CHECK(mixed_run(model, NULL, &z, NULL) == TENON_BAD_CALL && mixed_run(NULL, &z, NULL, NULL) == TENON_BAD_CALL);

  const tenon_tensor second = {kPicks, TENON_I64, 1, {1}};
  float row[3];
  tenon_buffer buffer = {NULL, 0};
  CHECK(run_picking(model, (tenon_tensor){NULL, TENON_I64, 1, {0}}, &buffer, &z, &error) == TENON_OK &&
        z.shape[0] == 0);
  CHECK(run_picking(model, second, &buffer, &z, &error) == TENON_OUTPUT_TOO_LARGE && buffer.bytes == sizeof row);
  buffer.data = row;
  CHECK(run_picking(model, second, &buffer, &z, &error) == TENON_OK && z.data == row && z.shape[0] == 1);
  CHECK(row[0] == 8 && row[1] == 20 && row[2] == 36);
}

int main(void) {
  mixed_model* model = NULL;
  CHECK(mixed_open(NULL, &model, NULL) == TENON_OK && strlen(mixed_target(model)) > 0);
  check_opening();
  check_threads();
  check_running(model);
  mixed_close(model);
  puts("passed");
  return 0;
}
