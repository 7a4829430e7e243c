#include "formats/foreign.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"

namespace tenon {
namespace {

struct Signature {
  std::string_view start;  ///< Letters are in lower case, and match either.
  std::string_view meaning;
};

constexpr std::string_view kPage = "an HTML page, as a failed download leaves; fetch the file again";
constexpr std::string_view kPickle = "a Python pickle, which is never loaded because it can run code";

constexpr Signature kSignatures[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
    {"<!doctype html", kPage},
    {"<html", kPage},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"\x80\x02", kPickle},
    {"\x80\x03", kPickle},
    {"\x80\x04", kPickle},
    {"\x80\x05", kPickle},
    {"\x89hdf", "an HDF5 file"},
    {"\x89png", "a PNG image"},
    {"\xff\xd8\xff", "a JPEG image"},
    {"gguf", "a GGUF file"},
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

}  // namespace

std::string describe_foreign(std::string_view bytes) {
  if (bytes.empty()) return "it is empty";
  const std::string_view text = without_leading_space(bytes);
  for (const auto& [start, meaning] : kSignatures) {
    if (std::ranges::equal(text.substr(0, start.size()), start, {}, lower_case))
      return fmt::format("it is {}", meaning);
  }
  if (bytes.size() <= 8) return fmt::format("it ends after {} bytes", bytes.size());
  if (is_text(bytes)) return "it is text";
  return "it starts with the bytes " +
         join(bytes.substr(0, 8), " ", [](unsigned char byte) { return fmt::format("{:02x}", byte); });
}

bool is_json_object(std::string_view bytes) { return is_text(bytes) && without_leading_space(bytes).starts_with('{'); }

}  // namespace tenon
