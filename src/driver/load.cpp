#include "driver/load.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "driver/checkpoint.h"
#include "driver/float_mode.h"
#include "driver/library/loaded.h"
#include "driver/packing.h"
#include "onnx/import.h"

namespace tenon {
namespace {

void refuse_for_onnx(const lang::Options& program) {
  if (program.weights.empty() && program.graph.empty() && program.constants.empty()) return;
  fail("the options 'weights', 'graph' and 'set' are for a .tn or .th file, not for an ONNX model");
}

/// Whether `path` has the form OWNER/NAME of a model on the Hugging Face Hub, and no folder OWNER is here.
bool is_hub_name(const std::filesystem::path& path) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  std::error_code ignored;
  const std::string ending = path.extension();
  return path.has_parent_path() && std::ranges::all_of(path.parent_path().string(), is_plain) &&
         std::ranges::all_of(path.filename().string(), is_plain) && ending != ".onnx" && ending != ".so" &&
         !std::filesystem::exists(path.parent_path(), ignored);
}

Blueprint load_pack(const OpenPack& pack, const lang::Options& program) {
  if (!pack.is_program()) refuse_for_onnx(program);
  return pack.load(program);
}

}  // namespace

std::optional<lang::ProgramSummary> check_program(const std::string& path, const lang::Options& program) {
  if (lang::is_source_path(path)) return lang::check_file(path, program);
  if (is_checkpoint(path)) {
    const Checkpoint checkpoint = read_checkpoint(path, program);
    return lang::check_source(checkpoint.program, lang::standard_source(checkpoint.program), checkpoint.options);
  }
  if (!is_pack_file(path)) return std::nullopt;
  const OpenPack pack(path);
  return pack.is_program() ? std::optional(pack.check(program)) : std::nullopt;
}

Blueprint load_model(const std::string& path, const lang::Options& program) {
  const DefaultFloatMode mode;
  if (lang::is_source_path(path)) return lang::load_file(path, program);
  if (is_pack_file(path)) return load_pack(OpenPack(path), program);
  if (is_checkpoint(path)) {
    const Checkpoint checkpoint = read_checkpoint(path, program);
    return lang::load_source(checkpoint.program, lang::standard_source(checkpoint.program), checkpoint.options);
  }
  if (path.ends_with(".pt2"))
    fail("{} is a program from torch.export, which needs PyTorch: give it to tenon.compile or tenon.build in Python",
         path);
  if (is_hub_name(path))
    fail(
        "there is no file {0}. Only chat downloads from the Hugging Face Hub; give the folder that "
        "'hf download {0}' prints",
        path);
  if (!program.kv_cache.empty()) fail("the option 'kv_cache' is for a source file or a language model");
  if (library::is_built_file(path)) {
    if (!program.graph.empty() || !program.constants.empty())
      fail("{} is already built, so it takes neither 'graph' nor 'set'", path);
    return library::load_built(path, program.weights);
  }
  refuse_for_onnx(program);
  return onnx::import_file(path, program.operators);
}

Blueprint load_model(std::string_view bytes, std::shared_ptr<const void> owner, const lang::Options& program) {
  const DefaultFloatMode mode;
  if (is_pack(bytes))
    return load_pack({"the pack", Tensor::borrow(DType::u8, {std::ssize(bytes)}, bytes.data(), std::move(owner))},
                     program);
  refuse_for_onnx(program);
  return onnx::import_bytes(bytes, std::move(owner), program.operators);
}

}  // namespace tenon
