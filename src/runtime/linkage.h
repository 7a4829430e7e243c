// The runtime is C, so that a built library needs only a C compiler. C++ sees it in the namespace `tenon::runtime`.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
#define TENON_RUNTIME_BEGIN  \
  namespace tenon::runtime { \
  extern "C" {
#define TENON_RUNTIME_END \
  }                       \
  }
#else
#define TENON_RUNTIME_BEGIN
#define TENON_RUNTIME_END
#endif

/// Opens each function's declaration. A built library holds all the sources as one unit, and defines this as `static`.
#ifndef TENON_RUNTIME
#define TENON_RUNTIME extern
#endif
