/* libtenon: compiling and running models in this process, from C99 or C++.

     const char* options[] = {"--threads", "2", NULL};
     tenon_model* model;
     tenon_error error;
     if (tenon_compile("model.onnx", options, &model, &error) != TENON_OK) ...
     if (tenon_run(model, inputs, outputs, &error) != TENON_OK) ...
     tenon_release(model, outputs);
     tenon_close(model);

   Tensors, ports, statuses and errors are those of the libraries that `tenon build` makes, and one program may use
   both. Every `error` may be null, and is written only by a call that fails. No function prints, exits or throws. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <tenon/interface.h>

/* What is here keeps its meaning for as long as the library is libtenon.so.1. Each release that adds to it counts up.
 */
#define TENON_API_VERSION 1

#define TENON_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

/* Native code and weights, which serve every size of input. */
typedef struct tenon_model tenon_model;

/* What compiling has cost so far. It grows when a run compiles a `jit` region. */
typedef struct tenon_stats {
  int32_t kernels;        /* Distinct kernels. */
  int32_t compiled;       /* Those that did not come from the cache. */
  int32_t fallback_nodes; /* Nodes that the interpreter runs. */
  int32_t threads;        /* That a run uses. */
  double compile_seconds;
} tenon_stats;

/* NOLINTEND(modernize-use-using) */

/* The release, such as "0.1.0", and the TENON_API_VERSION of the library that is loaded. */
TENON_API const char* tenon_version(void);
TENON_API int32_t tenon_api_version(void);

/* Compiles a source file, an ONNX file or a pack, or opens a built library. On failure `*model` is null.
   `options` is null, or words of the command line that end with a null: those of `tenon plan` that choose the model and
   how to compile it, such as "--threads", "--weights", "--set" and "--dim", which fixes a size. */
TENON_API tenon_status tenon_compile(const char* path, const char* const* options, tenon_model** model,
                                     tenon_error* error);

/* The same for an ONNX model or a pack in memory. The bytes are copied. */
TENON_API tenon_status tenon_compile_bytes(const void* bytes, size_t length, const char* const* options,
                                           tenon_model** model, tenon_error* error);

/* The model's inputs and outputs, which last as long as it does. A port's rank is -1 if only a run settles it. */
TENON_API const tenon_signature* tenon_signature_of(const tenon_model* model);

/* The position of the input or the output with that name, or -1. */
TENON_API int32_t tenon_find_input(const tenon_model* model, const char* name);
TENON_API int32_t tenon_find_output(const tenon_model* model, const char* name);

/* Runs the model on one tensor for each input, which it only reads. One that has a default may be all zeros, which
   leaves it out. On success each of `outputs` has its type, its shape and memory that lasts until it is released, so a
   size may depend on the inputs' values. On failure all are zeros. Several threads may call at once. */
TENON_API tenon_status tenon_run(tenon_model* model, const tenon_tensor* inputs, tenon_tensor* outputs,
                                 tenon_error* error);

/* The same with `options`, for stopping the run and for copying the outputs to the caller's memory. `observe` must be
 * null. */
TENON_API tenon_status tenon_run_with(tenon_model* model, const tenon_tensor* inputs, tenon_tensor* outputs,
                                      const tenon_run_options* options, tenon_error* error);

/* Frees the outputs of one run, and sets them to zeros. Zeros, and memory of the caller's, are not freed. */
TENON_API void tenon_release(tenon_model* model, tenon_tensor* outputs);

/* All zeros for a null model. */
TENON_API tenon_stats tenon_stats_of(const tenon_model* model);

/* What `tenon plan` prints, and with `--json`. The text lasts as long as the model. Null if there is no memory. */
TENON_API const char* tenon_plan_text(tenon_model* model);
TENON_API const char* tenon_plan_json(tenon_model* model);

/* Frees the model and any outputs that were not released. No run may be under way. Null is ignored. */
TENON_API void tenon_close(tenon_model* model);

#ifdef __cplusplus
}
#endif

#endif
