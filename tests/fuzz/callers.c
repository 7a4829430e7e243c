// Threads that call two copies of examples/transformer.tn at changing sizes while a third comes and goes, for
// ThreadSanitizer to watch.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

enum { kCallers = 6, kRuns = 200, kLength = 64 };

static model_model* models[2];
static int64_t tokens[kLength];
static tenon_tensor wanted;

static model_model* opened(int threads) {
  model_model* model = NULL;
  CHECK(model_open(&(tenon_options){.threads = threads}, &model, NULL) == TENON_OK);
  return model;
}

// The model is causal, so a shorter text has the same first rows.
static void check_run(model_model* model, int length) {
  const tenon_tensor input = {tokens, TENON_I64, 2, {1, length}};
  tenon_tensor logits;
  CHECK(model_run(model, &input, &logits, NULL) == TENON_OK);
  CHECK(memcmp(logits.data, wanted.data, length * logits.shape[2] * sizeof(float)) == 0);
  model_release(&logits);
}

static void* call_repeatedly(void* unused) {
  for (int run = 0; run < kRuns; ++run) {
    model_model* own = run % 25 == 0 ? opened(3) : NULL;
    check_run(own != NULL ? own : models[run % 2], 1 + run * 37 % kLength);
    model_close(own);
  }
  return unused;
}

int main(void) {
  for (int position = 0; position < kLength; ++position) tokens[position] = position * 7 % 256;
  models[0] = opened(2);
  models[1] = opened(4);
  CHECK(model_run(models[0], &(tenon_tensor){tokens, TENON_I64, 2, {1, kLength}}, &wanted, NULL) == TENON_OK);
  pthread_t callers[kCallers];
  for (int caller = 0; caller < kCallers; ++caller)
    CHECK(pthread_create(&callers[caller], NULL, call_repeatedly, NULL) == 0);
  for (int caller = 0; caller < kCallers; ++caller) pthread_join(callers[caller], NULL);
  model_close(models[0]);
  model_close(models[1]);
  model_release(&wanted);
  printf("%d runs from %d threads\n", kCallers * kRuns, kCallers);
  return 0;
}
