// Turning a model's tensors into Tenon's, in place wherever their bytes allow.
#pragma once

#include <map>
#include <memory>
#include <string>

#include <optional>
#include "ir/tensor.h"
#include "onnx/proto.h"
#include "ops/value.h"

namespace tenon::onnx {

/// ONNX's number for strings, which Tenon holds in the form of ir/strings.h.
constexpr int kStringType = 8;

/// The element type with ONNX's number `data_type`, or an `Error` if Tenon lacks it.
DType dtype_of(int64_t data_type);

/// Where a model's bytes lie, and with them its external data.
class Storage {
 public:
  /// For a model in `file`, which was opened as `path`.
  Storage(std::string path, std::shared_ptr<const MappedFile> file) : path_(std::move(path)), file_(std::move(file)) {}
  /// For a model in memory that `owner` keeps alive. It can have no external data.
  explicit Storage(std::shared_ptr<const void> owner) : owner_(std::move(owner)) {}

  /// For a model whose bytes are `model`, and whose external data is in `files`, by their normal paths.
  Storage(Tensor model, std::map<std::string, Tensor> files) : bundle_({std::move(model), std::move(files)}) {}

  /// The bytes of the file of external data at `location`, or an `Error` if the model may not read it.
  Tensor external_bytes(std::string_view location);
  /// The tensor that `proto` describes, or an `Error` if its sizes and data disagree.
  Tensor read(const TensorProto& proto);
  /// The same as a value in `graph`. A large one of 4 or 2 bits stays packed, and is unpacked where it is read.
  Value constant(Graph& graph, const TensorProto& proto);
  /// Whether no file has been written to since it was opened.
  bool is_intact() const;

 private:
  struct Bundle {
    Tensor model;
    std::map<std::string, Tensor> files;
  };

  Tensor read_stored(const TensorProto& proto);
  Tensor read_external(const TensorProto& proto);
  const std::shared_ptr<const MappedFile>& open_external(std::string_view location);

  std::string path_;
  std::shared_ptr<const MappedFile> file_;
  std::shared_ptr<const void> owner_;
  std::optional<Bundle> bundle_;
  std::map<std::string_view, std::shared_ptr<const MappedFile>> external_;
};

}  // namespace tenon::onnx
