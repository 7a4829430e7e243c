#include "onnx/foreign.h"

#include <algorithm>
#include <cctype>
#include <string>

namespace tenon::onnx {
namespace {

using namespace std::string_view_literals;

/// Bytes that a format always has at some offset.
struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr Signature kSignatures[] = {
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or an npz file, not an ONNX model"},
    {0, "\x80\x02", "a Python pickle, such as an old PyTorch checkpoint, not an ONNX model"},
    {0, "\x80\x04\x95", "a Python pickle, not an ONNX model"},
    {0, "\x80\x05\x95", "a Python pickle, not an ONNX model"},
    {0, "GGUF", "a GGUF file, not an ONNX model"},
    {0, "\x93NUMPY", "a NumPy array, not an ONNX model"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model, not an ONNX model"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
    {4, "TFL3", "a TensorFlow Lite model, not an ONNX model"},
    {4, "ORTM", "in ONNX Runtime's own .ort format, not an ONNX model"},
    {4, "\0\0\0\0{\""sv, "a safetensors file, which holds weights but no graph, not an ONNX model"},
};

/// The start of a text in lower case, without a byte-order mark or leading space.
std::string opening(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  bytes = bytes.substr(0, 256);
  std::string text(bytes.substr(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size())));
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

}  // namespace

std::optional<std::string_view> failed_download(std::string_view bytes) {
  const std::string text = opening(bytes);
  if (text.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`";
  }
  if (text.starts_with("<!doctype html") || text.starts_with("<html")) {
    return "an HTML page, not the file itself; download the raw file and not the page that shows it";
  }
  return std::nullopt;
}

std::optional<std::string_view> foreign_kind(std::string_view bytes) {
  if (bytes.empty()) return "empty, not an ONNX model";
  for (const auto& [offset, signature, kind] : kSignatures) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(signature)) return kind;
  }
  if (opening(bytes).starts_with('{')) return "JSON text, not an ONNX model";
  return failed_download(bytes);
}

}  // namespace tenon::onnx
