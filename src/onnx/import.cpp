#include "onnx/import.h"

#include "formats/foreign.h"
#include "onnx/importer.h"
#include "onnx/plain_sizes.h"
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

Graph import_model(std::string_view name, std::string_view bytes, Storage storage) {
  try {
    const ModelProto model = recognise(bytes);
    Graph graph;
    Importer(model, storage, graph).run();
    return with_plain_sizes(graph);
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
}

}  // namespace

Graph import_file(const std::string& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  return import_model(path, file->bytes(), Storage(path, file));
}

Graph import_bytes(std::string_view bytes, std::shared_ptr<const void> owner) {
  return import_model("the model", bytes, Storage(std::move(owner)));
}

}  // namespace tenon::onnx
