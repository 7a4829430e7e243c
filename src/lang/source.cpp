#include "lang/source.h"

#include <algorithm>
#include <bit>

#include "lang/limits.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

/// How much of a line an excerpt shows on each side of the caret.
constexpr int32_t kReach = 120;

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

}  // namespace

std::string_view Span::text() const { return file->text().substr(begin, end - begin); }

SourceFile::SourceFile(std::string folder, std::string name, std::string_view bytes)
    : folder_(std::move(folder)), name_(std::move(name)), line_starts_{0} {
  if (bytes.size() > kMaxSourceBytes) {
    fail("'{}' has {} bytes, and the limit for a source file is {} MiB", path(), bytes.size(), kMaxSourceBytes >> 20);
  }
  if (bytes.find('\0') != std::string_view::npos) {
    fail("'{}' is not UTF-8 text: it holds zero bytes, as UTF-16 and binary files do", path());
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  text_.reserve(bytes.size());
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (bytes.substr(at).starts_with("\r\n")) continue;
    if (is_continuation(bytes[at])) continuations_.push_back(static_cast<int32_t>(text_.size()));
    text_ += bytes[at] == '\r' ? '\n' : bytes[at];
    if (text_.back() == '\n') line_starts_.push_back(static_cast<int32_t>(text_.size()));
  }
}

Position SourceFile::position(int32_t offset) const {
  const auto next = std::ranges::upper_bound(line_starts_, offset);
  const int32_t start = next[-1];
  const auto extra = std::ranges::lower_bound(continuations_, offset) - std::ranges::lower_bound(continuations_, start);
  return {static_cast<int>(next - line_starts_.begin()), static_cast<int>(offset - start - extra + 1)};
}

std::string SourceFile::excerpt(Span caret, std::span<const Span> marks) const {
  const auto next = std::ranges::upper_bound(line_starts_, caret.begin);
  const int32_t line_end = next == line_starts_.end() ? static_cast<int32_t>(text_.size()) : *next - 1;
  const int32_t first = std::max(next[-1], caret.begin - kReach);
  const int32_t last = std::min(line_end, caret.begin + kReach);
  std::string line = first > next[-1] ? "..." : "";
  std::string under(line.size(), ' ');
  for (int32_t at = first; at < last;) {
    const auto covers = [&](const Span& span) { return span.file == this && span.begin <= at && at < span.end; };
    const int length = character_length(text().substr(at));
    const bool is_control = static_cast<unsigned char>(text_[at]) < ' ';
    line += length == 0 ? "?" : is_control ? " " : text().substr(at, length);
    under += at == caret.begin ? '^' : covers(caret) || std::ranges::any_of(marks, covers) ? '~' : ' ';
    at += std::max(length, 1);
  }
  if (caret.begin == line_end) under += '^';
  if (last < line_end) line += "...";
  line.erase(line.find_last_not_of(' ') + 1);
  under.erase(under.find_last_not_of(' ') + 1);
  return line + "\n" + under;
}

int character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const int length = std::countl_one(lead);
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  return std::all_of(text.begin() + 1, text.begin() + length, is_continuation) ? length : 0;
}

}  // namespace tenon::lang
