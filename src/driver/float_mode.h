// Another library may have left the thread flushing tiny numbers to zero, or rounding in another direction.
#pragma once

#include <cfenv>

namespace tenon {

/// Holds the thread to the mode that a run has, so that constants are read, folded and packed as a run would.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

}  // namespace tenon
