// What the tests of the GPU back ends share. Each runs on every back end that this machine can open.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "driver/backends.h"
#include "driver/compiled.h"
#include "driver/device/gpu.h"
#include "support/error.h"

namespace tenon::test {

/// Why the back end cannot run here, or nothing. It throws instead if TENON_TEST_GPUS names the back end.
inline std::string absence_of(const std::string& backend) {
  try {
    backend_of({.backend = backend}).gpu->open();
    return "";
  } catch (const Error& error) {
    const char* required = std::getenv("TENON_TEST_GPUS");
    if (required != nullptr && std::string_view(required).find(backend) != std::string_view::npos) throw;
    return error.what();
  }
}

/// A test whose parameter is a back end and a number.
class OnGpu : public testing::TestWithParam<std::tuple<std::string, int64_t>> {
 protected:
  void SetUp() override {
    if (const std::string absence = absence_of(options().backend); !absence.empty()) GTEST_SKIP() << absence;
  }

  static CompileOptions options() { return {.backend = std::get<0>(GetParam()), .verify_passes = true}; }
  static int64_t number() { return std::get<1>(GetParam()); }
};

}  // namespace tenon::test
