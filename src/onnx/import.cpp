#include "onnx/import.h"

#include <filesystem>
#include "formats/elements.h"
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

Blueprint import_model(const std::string& name, std::string_view bytes, Storage storage,
                       const CustomOperators& custom) {
  const auto file = std::make_shared<ModelFile>(ModelFile{name, {}, std::move(storage), custom});
  try {
    file->proto = recognise(bytes);
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
  return blueprint_of(file);
}

void add_files(const TensorProto& tensor, Storage& storage, Files& files) {
  const auto location = tensor.external.find("location");
  if (!tensor.is_external || location == tensor.external.end()) return;
  files[std::filesystem::path(location->second).lexically_normal()] = storage.external_bytes(location->second);
}

void add_files(const GraphProto& graph, Storage& storage, Files& files);

void add_files(const std::vector<AttributeProto>& attributes, Storage& storage, Files& files) {
  for (const AttributeProto& attribute : attributes) {
    if (attribute.tensor) add_files(*attribute.tensor, storage, files);
    if (attribute.graph) add_files(*attribute.graph, storage, files);
  }
}

void add_files(const GraphProto& graph, Storage& storage, Files& files) {
  for (const TensorProto& initializer : graph.initializers) add_files(initializer, storage, files);
  for (const NodeProto& node : graph.nodes) add_files(node.attributes, storage, files);
}

}  // namespace

Blueprint import_file(const std::string& path, const CustomOperators& custom) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  return import_model(path, file->bytes(), Storage(path, file), custom);
}

Blueprint import_bytes(std::string_view bytes, std::shared_ptr<const void> owner, const CustomOperators& custom) {
  return import_model("the model", bytes, Storage(std::move(owner)), custom);
}

Files external_files(const std::string& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  try {
    const ModelProto model = recognise(file->bytes());
    Storage storage(path, file);
    Files files;
    add_files(model.graph, storage, files);
    for (const FunctionProto& function : model.functions) {
      add_files(function.body, storage, files);
      add_files(function.defaults, storage, files);
    }
    return files;
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

Blueprint import_bundle(const std::string& name, const Tensor& model, Files files, const CustomOperators& custom) {
  return import_model(name, bytes_of(model), Storage(model, std::move(files)), custom);
}

}  // namespace tenon::onnx
