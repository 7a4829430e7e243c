// Building a model into a library or a program that needs only the C library.
#pragma once

#include <string>
#include <vector>

#include "driver/options.h"
#include "ir/blueprint.h"

namespace tenon::library {

/// What to make.
enum class Form : uint8_t { shared, archive, program };

/// Where the weights go. Left to choose, they are embedded up to the limit for that. With `seeded`, large
/// ones are left out, and noise stands in for them.
enum class WeightsPlace : uint8_t { automatic, embedded, beside, seeded };

/// The runs to carry plans for. Left to choose, it is any run, but defaults that are large cannot be replaced.
enum class Runs : uint8_t { automatic, usual, any };

struct BuildOptions {
  std::string path;
  Form form = Form::shared;
  std::string prefix;  ///< Of the C names. If it is empty, it comes from the file's name.
  WeightsPlace weights = WeightsPlace::automatic;
  Runs runs = Runs::automatic;
  uint64_t seed = 0;  ///< Of the noise.
};

/// The files that a build may write: the library or the program, its weights, and a library's header.
std::vector<std::string> possible_files(const BuildOptions& build);

/// Builds the model, and gives the paths of the files that it wrote. Each appears whole or not at all, and the same
/// model, options and C compiler give the same bytes.
std::vector<std::string> build_library(Blueprint model, const CompileOptions& options, const BuildOptions& build);

}  // namespace tenon::library
