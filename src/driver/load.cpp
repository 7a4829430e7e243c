#include "driver/load.h"

#include "driver/float_mode.h"
#include "driver/library/loaded.h"
#include "onnx/import.h"

namespace tenon {
namespace {

void refuse_for_onnx(const lang::Options& program) {
  if (program.weights.empty() && program.graph.empty() && program.constants.empty()) return;
  fail("the options 'weights', 'graph' and 'set' are for a .tn or .th file, not for an ONNX model");
}

}  // namespace

Blueprint load_model(const std::string& path, const lang::Options& program) {
  const DefaultFloatMode mode;
  if (lang::is_source_path(path)) return lang::load_file(path, program);
  if (library::is_built_file(path)) {
    if (!program.graph.empty() || !program.constants.empty())
      fail("{} is already built, so it takes neither 'graph' nor 'set'", path);
    return library::load_built(path, program.weights);
  }
  refuse_for_onnx(program);
  return onnx::import_file(path);
}

Blueprint load_model(std::string_view bytes, std::shared_ptr<const void> owner, const lang::Options& program) {
  const DefaultFloatMode mode;
  refuse_for_onnx(program);
  return onnx::import_bytes(bytes, std::move(owner));
}

}  // namespace tenon
