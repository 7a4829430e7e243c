// Continues a text with the model in examples/transformer.tn, built as a library:
//
//   tenon build examples/transformer.tn -o out/libtransformer.a
//   cc examples/embed/main.c -I out out/libtransformer.a -lm -pthread -o out/continue
//   out/continue "Once upon a time"
//
// The model is untrained unless it is built with --weights, so the bytes that it chooses mean nothing.
#include <stdio.h>
#include <string.h>

#include "transformer.h"

enum { kContext = 128, kNewTokens = 16 };

/// The most likely token after the last position of `logits`, which is [1, length, vocabulary].
static int64_t best_token(const tenon_tensor* logits) {
  const int64_t vocabulary = logits->shape[2];
  const float* scores = (const float*)logits->data + (logits->shape[1] - 1) * vocabulary;
  int64_t best = 0;
  for (int64_t token = 1; token < vocabulary; ++token) best = scores[token] > scores[best] ? token : best;
  return best;
}

static tenon_status extend(transformer_model* model, int64_t* tokens, int64_t length, tenon_error* error) {
  for (const int64_t end = length + kNewTokens; length < end; ++length) {
    const tenon_tensor inputs[TRANSFORMER_INPUTS] = {[TRANSFORMER_INPUT_TOKENS] = {tokens, TENON_I64, 2, {1, length}}};
    tenon_tensor outputs[TRANSFORMER_OUTPUTS];
    const tenon_status status = transformer_run(model, inputs, outputs, error);
    if (status != TENON_OK) return status;
    tokens[length] = best_token(&outputs[TRANSFORMER_OUTPUT_LOGITS]);
    transformer_release(outputs);
    printf("%d%c", (int)tokens[length], length + 1 < end ? ' ' : '\n');
  }
  return TENON_OK;
}

int main(int argc, char** argv) {
  const size_t length = argc == 2 ? strlen(argv[1]) : 0;
  if (length == 0 || length > kContext - kNewTokens) {
    fprintf(stderr, "usage: continue TEXT, of 1 to %d bytes\n", kContext - kNewTokens);
    return 2;
  }
  int64_t tokens[kContext];
  for (size_t position = 0; position < length; ++position) tokens[position] = (unsigned char)argv[1][position];

  transformer_model* model = NULL;
  tenon_error error;
  tenon_status status = transformer_open(NULL, &model, &error);
  if (status == TENON_OK) status = extend(model, tokens, (int64_t)length, &error);
  if (status != TENON_OK) fprintf(stderr, "%s\n", error.message);
  transformer_close(model);
  return status != TENON_OK;
}
