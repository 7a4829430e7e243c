#include "onnx/import.h"

#include "formats/foreign.h"
#include "onnx/drafting.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

ModelProto recognise(std::string_view bytes) {
  try {
    return parse_model(bytes);
  } catch (const Error&) {
    if (const auto kind = foreign_kind(bytes)) fail("not an ONNX model: it is {}", *kind);
    throw;
  }
}

Blueprint import_model(const std::string& name, std::string_view bytes, Storage storage) {
  const auto file = std::make_shared<ModelFile>(ModelFile{name, {}, std::move(storage)});
  try {
    file->proto = recognise(bytes);
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
  return blueprint_of(file);
}

}  // namespace

Blueprint import_file(const std::string& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  return import_model(path, file->bytes(), Storage(path, file));
}

Blueprint import_bytes(std::string_view bytes, std::shared_ptr<const void> owner) {
  return import_model("the model", bytes, Storage(std::move(owner)));
}

}  // namespace tenon::onnx
