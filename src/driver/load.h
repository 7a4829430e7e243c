// Opening a model of any kind.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <optional>
#include "ir/blueprint.h"
#include "lang/language.h"

namespace tenon {

/// The model in the file at `path`. Its constants may lie in the mapped file.
/// `program` applies to a source file and to a checkpoint; an ONNX file ignores its seed and refuses the rest, and a
/// built library may take its weights.
Blueprint load_model(const std::string& path, const lang::Options& program = {});

/// The description of a program in the language, from a source file or a pack; nothing for any other model.
std::optional<lang::ProgramSummary> check_program(const std::string& path, const lang::Options& program = {});

/// A serialised ONNX model, or a pack. Its constants may lie in `bytes`, which `owner` keeps alive.
Blueprint load_model(std::string_view bytes, std::shared_ptr<const void> owner, const lang::Options& program = {});

}  // namespace tenon
