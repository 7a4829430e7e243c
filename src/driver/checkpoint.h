// Published language models: which program of the standard library runs one, and with which constants.
#pragma once

#include <string>

#include "lang/language.h"

namespace tenon {

/// Whether `path` is a GGUF file, a folder with a config.json, or such a config.json.
bool is_checkpoint(const std::string& path);

struct Checkpoint {
  std::string program;  ///< Such as "std/llama.tn".
  lang::Options options;
};

/// The program for the model at `path`. What `chosen` sets wins over what the model's configuration says. An
/// architecture or a setting that no program has is an `Error` that names it.
Checkpoint read_checkpoint(const std::string& path, const lang::Options& chosen);

}  // namespace tenon
