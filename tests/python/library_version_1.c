// What Tenon sees of a library in version 1 of the format, for y = -x. Every later release must open it, so this file
// includes none of Tenon's headers and must not be changed.
#include <stdint.h>
#include <stdlib.h>

__attribute__((section(".tenon"), used)) static const char kDescription[556] =
    "tenon library 1 a6eda9ae3e5b979c3b7d34b732b7134c\012\252eatoms\201\203\000an\200hidentityx e0cc5233d8d25e6f34d"
    "53e982d06d927finputs\201\243khas_default\364dnameaxdtype\202cf32\201\202\000\201\202\001\201\000jis_program"
    "\364dnamecneggoutputs\201\243khas_default\364dnameaydtype\202cf32\201\202\000\201\202\001\201\000dplan\245kare"
    "na_bytes\000gkernels\001lpacked_bytes\000gregions\201\243freasonx/every size follows from the sizes of the inp"
    "utsesteps\201\251ebytes\202\000\201\202\010\201\000eflops\000igeneratoreloopsfkernel\000flayoutirow-majorjoper"
    "ations\201fnegateiplacementhoutput 0gresults\201\202cf32\201\202\000\201\202\001\201\000gsources\201nnode 'y' "
    "(Neg)hstrategycaotlweight_bytes\000lrequirements\200gtargets\201ix86-64-v3lweights_file`";

typedef struct {
  float* data;
  int32_t type;
  int32_t rank;
  int64_t shape[32];
} Tensor;

static int32_t chosen_threads;

static int open_model(const int32_t* options, void** model) {
  chosen_threads = options[0];
  *model = &chosen_threads;
  return 0;
}

static int run_model(void* model, const Tensor* x, Tensor* y, const void* options, char* message) {
  (void)model;
  (void)options;
  if (x->type != 12 || x->rank != 1) {
    __builtin_strcpy(message, "x must be a vector");
    return 2;
  }
  *y = *x;
  y->data = malloc(x->shape[0] * sizeof(float));
  for (int64_t position = 0; position < x->shape[0]; ++position) y->data[position] = -x->data[position];
  return 0;
}

static const char* target_of(void) { return "x86-64-v3"; }
static int32_t threads_of(const int32_t* model) { return *model; }
static void close_model(void) {}

const void* tenon_library_1(void) {
  static const void* const kTable[] = {
      "e0cc5233d8d25e6f34d53e982d06d927", NULL, open_model, run_model, NULL, target_of, threads_of, close_model};
  return kTable;
}
