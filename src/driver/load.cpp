#include "driver/load.h"

#include "onnx/import.h"

namespace tenon {

Graph load_graph(const std::string& path) { return onnx::import_file(path); }

Graph load_graph(std::string_view bytes, std::shared_ptr<const void> owner) {
  return onnx::import_bytes(bytes, std::move(owner));
}

}  // namespace tenon
