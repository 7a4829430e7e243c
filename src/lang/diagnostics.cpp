#include "lang/diagnostics.h"

#include <algorithm>
#include <numeric>

#include "lang/language.h"
#include "lang/limits.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

/// Longer names are not compared, since the comparison is quadratic.
constexpr size_t kLongestCompared = 128;

std::string render(const Diagnostic& diagnostic) {
  const auto heading = [](Span span, std::string_view kind, const std::string& message) {
    return fmt::format("{}: {}: {}", label(span.file->path(), span), kind, message);
  };
  const Span span = diagnostic.span;
  std::string text = heading(span, "error", diagnostic.message) + "\n" + span.file->excerpt(span, diagnostic.marks);
  for (const std::string& line : diagnostic.details) text += "\n  " + line;
  for (const Note& note : diagnostic.notes) text += "\n" + heading(note.span, "note", note.message);
  for (const Note& call : diagnostic.calls) text += "\n" + heading(call.span, "note", call.message);
  const SourceFile* file = diagnostic.calls.empty() ? span.file : diagnostic.calls.back().span.file;
  for (; file->imported_at.file != nullptr; file = file->imported_at.file) {
    text += "\n" + heading(file->imported_at, "note", file->name() + " is imported here");
  }
  return text;
}

/// The insertions, deletions, replacements and swaps of neighbours that turn one word into the other, ignoring case.
size_t edit_distance(std::string_view from, std::string_view to) {
  const auto same = [&](size_t i, size_t j) { return (from[i] | 0x20) == (to[j] | 0x20); };
  std::vector<size_t> before(to.size() + 1), previous(to.size() + 1), row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < from.size(); ++i) {
    before.swap(previous);
    previous.swap(row);
    row[0] = i + 1;
    for (size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({previous[j + 1] + 1, row[j] + 1, previous[j] + (same(i, j) ? 0 : 1)});
      if (i > 0 && j > 0 && same(i, j - 1) && same(i - 1, j)) row[j + 1] = std::min(row[j + 1], before[j - 1] + 1);
    }
  }
  return row.back();
}

}  // namespace

Diagnostic Diagnostic::mark(Span other) && {
  marks.push_back(other);
  return std::move(*this);
}

Diagnostic Diagnostic::detail(std::string line) && {
  if (!line.empty()) details.push_back(std::move(line));
  return std::move(*this);
}

Diagnostic Diagnostic::note(Span other, std::string text) && {
  notes.push_back({other, std::move(text)});
  return std::move(*this);
}

void Diagnostics::report(Diagnostic diagnostic) {
  if (!seen_.emplace(diagnostic.span.file->name(), diagnostic.span.begin, diagnostic.message).second) return;
  if (list_.size() == kMaxDiagnostics) {
    overflowed_ = true;
    throw Stop();
  }
  list_.push_back(std::move(diagnostic));
}

void Diagnostics::stop(Diagnostic diagnostic) {
  report(std::move(diagnostic));
  throw Stop();
}

void Diagnostics::collect(const std::function<void()>& work) {
  try {
    work();
  } catch (const Stop&) {
    expect(!list_.empty(), "checking stops for a reason");
  }
  if (list_.empty()) return;
  std::ranges::sort(list_, {}, [](const Diagnostic& diagnostic) {
    return std::tie(diagnostic.span.file->name(), diagnostic.span.begin, diagnostic.message);
  });
  std::string text = join(list_, "\n", render);
  if (overflowed_) text += fmt::format("\nstopped after {} errors", kMaxDiagnostics);
  throw SourceError(text);
}

std::string label(std::string_view file, Span span) {
  const Position position = span.file->position(span.begin);
  return fmt::format("{}:{}:{}", file, position.line, position.column);
}

std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates) {
  if (name.size() > kLongestCompared) return "";
  const size_t tolerated = name.size() < 3 ? 0 : (name.size() + 1) / 3;
  std::pair<size_t, std::string_view> best{tolerated + 1, ""};
  for (const std::string_view candidate : candidates) {
    if (candidate == name || std::abs(std::ssize(candidate) - std::ssize(name)) > tolerated) continue;
    best = std::min(best, {edit_distance(name, candidate), candidate});
  }
  return best.second.empty() ? "" : fmt::format("did you mean '{}'?", best.second);
}

std::string enumerate(const std::vector<std::string>& items, std::string_view conjunction) {
  if (items.size() < 2) return join(items, "");
  return fmt::format("{} {} {}", join(std::span(items).first(items.size() - 1), ", "), conjunction, items.back());
}

std::string counted_axes(int64_t count) { return fmt::format("{} {}", count, count == 1 ? "axis" : "axes"); }

}  // namespace tenon::lang
