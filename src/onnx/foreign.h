// Recognising the files that users mistake for an ONNX model.
#pragma once

#include <optional>
#include <string_view>

namespace tenon::onnx {

/// What the bytes are, in words that follow "it is", if they are what a failed download leaves.
std::optional<std::string_view> failed_download(std::string_view bytes);

/// The same for a failed download, an empty file, or a file of some other well-known format.
std::optional<std::string_view> foreign_kind(std::string_view bytes);

}  // namespace tenon::onnx
