/* What the libraries of models with state have in common, in version 1. What is here keeps its meaning. */
#ifndef TENON_STATE_INTERFACE_1
#define TENON_STATE_INTERFACE_1

/* NOLINTBEGIN(modernize-use-using) */
/* The functions for state without the model's name. A shared library that has state exports
   `const tenon_state_library* tenon_state_library_1(void)`. */
typedef struct tenon_state_library {
  const tenon_port* (*states)(int32_t* count);
  void (*reset)(void* model);
  tenon_status (*read)(void* model, const char* name, void* data, size_t bytes, tenon_error* error);
  tenon_status (*write)(void* model, const char* name, const void* data, size_t bytes, tenon_error* error);
} tenon_state_library;
/* NOLINTEND(modernize-use-using) */

#endif
