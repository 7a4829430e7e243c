// What the benchmark needs of llama.cpp, in functions that take no structure.
#include <llama.h>
#include <stdio.h>
#include <string.h>

static void show_errors(enum ggml_log_level level, const char* text, void* unused) {
  (void)unused;
  if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static void start(void) {
  llama_log_set(show_errors, NULL);
  llama_backend_init();
}

/// Writes the model at `from` to `to` in the `llama_ftype` `kind`, and returns 0 for success.
int peer_quantize(const char* from, const char* to, int kind) {
  start();
  llama_model_quantize_params options = llama_model_quantize_default_params();
  options.ftype = (enum llama_ftype)kind;
  return (int)llama_model_quantize(from, to, &options);
}

/// A model with room for `length` tokens and otherwise the default settings, or null. It lasts as long as the process.
struct llama_context* peer_open(const char* path, int length, int threads) {
  start();
  struct llama_model* model = llama_model_load_from_file(path, llama_model_default_params());
  if (model == NULL) return NULL;
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = length;
  options.n_threads = options.n_threads_batch = threads;
  return llama_init_from_model(model, options);
}

int peer_vocabulary(struct llama_context* context) {
  return llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
}

void peer_reset(struct llama_context* context) { llama_memory_clear(llama_get_memory(context), false); }

/// Appends `count` tokens and writes the logits of the last `rows` of them. Returns 0 for success.
int peer_feed(struct llama_context* context, const int* tokens, int count, int rows, float* logits) {
  const int seen = llama_memory_seq_pos_max(llama_get_memory(context), 0) + 1;
  struct llama_batch batch = llama_batch_init(count, 0, 1);
  batch.n_tokens = count;
  for (int at = 0; at < count; ++at) {
    batch.token[at] = tokens[at];
    batch.pos[at] = seen + at;
    batch.n_seq_id[at] = 1;
    batch.seq_id[at][0] = 0;
    batch.logits[at] = at >= count - rows;
  }
  const int status = llama_decode(context, batch);
  if (status == 0) memcpy(logits, llama_get_logits(context), sizeof(float) * rows * peer_vocabulary(context));
  llama_batch_free(batch);
  return status;
}
