#include "formats/foreign.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "support/text.h"

namespace tenon {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;  ///< Letters are in lower case, and match either.
  std::string_view meaning;
  size_t offset = 0;
};

constexpr std::string_view kPage = "an HTML page, as a failed download leaves; fetch the file again";
constexpr std::string_view kPickle = "a Python pickle, which is never loaded because it can run code";

constexpr Signature kFailedDownloads[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
    {"<!doctype html", kPage},
    {"<html", kPage},
};

constexpr Signature kFormats[] = {
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"\x80\x02", kPickle},
    {"\x80\x03", kPickle},
    {"\x80\x04", kPickle},
    {"\x80\x05", kPickle},
    {"\x89hdf", "an HDF5 file, such as a Keras model"},
    {"\x89png", "a PNG image"},
    {"\xff\xd8\xff", "a JPEG image"},
    {"gguf", "a GGUF file"},
    {"pk\x03\x04", "a zip archive, such as a PyTorch checkpoint or an npz file"},
    {"\x93numpy", "a NumPy array"},
    {"tfl3", "a TensorFlow Lite model", 4},
    {"ortm", "a model in ONNX Runtime's own .ort format", 4},
    {"\0\0\0\0{\""sv, "a safetensors file, which holds weights but no graph", 4},
};

std::string_view without_leading_space(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

char lower_case(char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; }

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes.substr(0, 256), [](unsigned char byte) {
    return byte >= ' ' || byte == '\n' || byte == '\r' || byte == '\t';
  });
}

std::optional<std::string_view> look_up(std::span<const Signature> signatures, std::string_view bytes) {
  for (const auto& [start, meaning, offset] : signatures) {
    if (bytes.size() > offset && std::ranges::equal(bytes.substr(offset, start.size()), start, {}, lower_case))
      return meaning;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> failed_download(std::string_view bytes) {
  return look_up(kFailedDownloads, without_leading_space(bytes));
}

std::optional<std::string_view> foreign_kind(std::string_view bytes) {
  if (bytes.empty()) return "empty";
  if (const auto kind = look_up(kFormats, bytes)) return kind;
  return is_json_object(bytes) ? "JSON text" : failed_download(bytes);
}

std::string describe_foreign(std::string_view bytes) {
  if (const auto kind = foreign_kind(bytes)) return fmt::format("it is {}", *kind);
  if (bytes.size() <= 8) return fmt::format("it ends after {} bytes", bytes.size());
  if (is_text(bytes)) return "it is text";
  return "it starts with the bytes " +
         join(bytes.substr(0, 8), " ", [](unsigned char byte) { return fmt::format("{:02x}", byte); });
}

bool is_json_object(std::string_view bytes) { return is_text(bytes) && without_leading_space(bytes).starts_with('{'); }

}  // namespace tenon
