// The operators that take only strings.
#include "ir/strings.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>
#include <memory>
#include <string>
#include <vector>

#include "onnx/operators.h"
#include "onnx/operators/lookup.h"
#include "onnx/operators/selection.h"
#include "onnx/operators/text.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

using Operands = std::span<const Tensor>;
using Strings = std::vector<std::string_view>;

/// The scalar of `dtype` that `compute` gives for each string.
template <typename Compute>
Value for_each_string(std::string name, const Text& x, DType dtype, const Compute& compute) {
  return interpreted(std::move(name), x.bytes, {dtype, x.shape()}, [=](Operands operands, const Extents& extents) {
    Tensor result = Tensor::allocate(dtype, extents);
    int64_t position = 0;
    for (const std::string_view text : strings_in(operands[0]))
      result.set(position++, Scalar::of_integer(dtype, compute(text)));
    return result;
  });
}

Results join_strings(Call& call) {
  Graph& graph = call.graph();
  const Text first = call.strings(0);
  const Text second = call.strings(1);
  const Size width = first.width() + second.width();
  const Value ends = where(is_equal(first.bytes, 0), 0, iota(graph, {first.width()}, 0) + 1);
  const Value places = iota(graph, {width}, 0) - maximum(reduce(Function::max, ends, {.keep = true}), 0);
  Shape shape = broadcast_shapes(graph, first.shape(), second.shape());
  shape.push_back(width);
  const Value moved =
      take_along(broadcast_to(with_width(second, width), shape), broadcast_to(maximum(places, 0), shape), -1);
  return {Text{where(places < 0, with_width(first, width), moved)}};
}

Value match(Call& call) {
  RE2::Options options;
  options.set_log_errors(false);
  const auto pattern = std::make_shared<const RE2>(std::string(call.text("pattern")), options);
  if (!pattern->ok()) fail("its pattern is not valid: {}", pattern->error());
  return for_each_string("regex_full_match", call.strings(), DType::boolean, [pattern](std::string_view text) {
    return RE2::FullMatch({text.data(), text.size()}, *pattern);
  });
}

/// An empty delimiter stands for any run of white space.
struct Splitter {
  std::string delimiter;
  uint64_t most_cuts;

  Strings operator()(std::string_view text) const { return delimiter.empty() ? at_spaces(text) : at_delimiters(text); }

  Strings at_spaces(std::string_view text) const {
    constexpr std::string_view kSpaces = " \t\n\v\f\r";
    text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
    Strings parts;
    while (!text.empty()) {
      text.remove_prefix(text.find_first_not_of(kSpaces));
      parts.push_back(parts.size() == most_cuts ? text : text.substr(0, text.find_first_of(kSpaces)));
      text.remove_prefix(parts.back().size());
    }
    return parts;
  }

  Strings at_delimiters(std::string_view text) const {
    Strings parts;
    for (size_t end = text.find(delimiter); end != text.npos && parts.size() < most_cuts; end = text.find(delimiter)) {
      parts.push_back(text.substr(0, end));
      text.remove_prefix(end + delimiter.size());
    }
    parts.push_back(text);
    return parts;
  }
};

Results split_strings(Call& call) {
  const Text x = call.strings();
  const Splitter split{std::string(call.text("delimiter", "")), static_cast<uint64_t>(call.integer("maxsplit", -1))};
  const Value counts =
      for_each_string("count_parts", x, DType::i64, [split](std::string_view text) { return std::ssize(split(text)); });
  Type type{DType::u8, x.shape()};
  type.shape.push_back(bind_sizes(maximum(reduce(Function::max, flatten(counts), {}), 0), "")[0]);
  type.shape.push_back(x.width());
  const Value parts = interpreted("split_strings", x.bytes, type, [split](Operands operands, const Extents& extents) {
    Strings all;
    for (const std::string_view text : strings_in(operands[0])) {
      Strings own = split(text);
      own.resize(extents.end()[-2]);
      all.insert(all.end(), own.begin(), own.end());
    }
    return pack_strings(all, {extents.begin(), extents.end() - 1}, extents.back());
  });
  return {Text{parts}, counts};
}

/// Makes this thread read and write UTF-8 until the end of the scope, whatever the process's locale is.
class UnicodeScope {
 public:
  UnicodeScope() {
    static const locale_t kUnicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    if (kUnicode == nullptr) fail("changing case needs the locale C.UTF-8, which this system lacks");
    outer_ = uselocale(kUnicode);
  }
  UnicodeScope(const UnicodeScope&) = delete;
  UnicodeScope& operator=(const UnicodeScope&) = delete;
  ~UnicodeScope() { uselocale(outer_); }

 private:
  locale_t outer_;
};

enum class Case : uint8_t { lower, upper };

std::string in_case(std::string_view text, Case wanted) {
  const UnicodeScope scope;
  std::string result;
  std::mbstate_t state{};
  while (!text.empty()) {
    wchar_t letter = 0;
    const size_t length = std::mbrtowc(&letter, text.data(), text.size(), &state);
    if (length > text.size()) fail("a string is not valid UTF-8");
    text.remove_prefix(std::max<size_t>(length, 1));
    const wint_t changed = wanted == Case::lower ? std::towlower(letter) : std::towupper(letter);
    std::array<char, MB_LEN_MAX> bytes{};
    result.append(bytes.data(), std::wcrtomb(bytes.data(), static_cast<wchar_t>(changed), &state));
  }
  return result;
}

Text in_case(const Text& x, Case wanted) {
  // The most that a letter grows is from two bytes to three.
  Type type = x.bytes.type();
  type.shape.back() = ceil_div(x.width() * 3, 2);
  return {interpreted("change_case", x.bytes, type, [wanted](Operands operands, const Extents& extents) {
    std::vector<std::string> changed;
    for (const std::string_view text : strings_in(operands[0])) changed.push_back(in_case(text, wanted));
    return pack_strings(Strings(changed.begin(), changed.end()), {extents.begin(), extents.end() - 1}, extents.back());
  })};
}

Text without_stopwords(const Text& x, const Strings& stopwords, bool is_case_sensitive) {
  std::vector<std::string> keys;
  for (const std::string_view word : stopwords)
    keys.push_back(is_case_sensitive ? std::string(word) : in_case(word, Case::lower));
  const Value found = find_strings(Strings(keys.begin(), keys.end()), is_case_sensitive ? x : in_case(x, Case::lower));
  return {take(x.bytes, positions_where(is_equal(found, size_value(*found.graph, std::ssize(keys)))), 0)};
}

Results normalize(Call& call) {
  const std::string_view locale = call.text("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az")) fail("the locale '{}' is not supported", locale);
  const Text given = call.strings();
  const size_t rank = given.shape().size();
  if (rank < 1 || rank > 2) fail("its input must have 1 or 2 axes, but is {}", describe(given));
  Text x = rank == 2 ? Text{squeeze(given.bytes, 0)} : given;
  const bool is_case_sensitive = call.flag("is_case_sensitive");
  if (call.has("stopwords")) x = without_stopwords(x, call.texts("stopwords"), is_case_sensitive);
  const std::string_view action = call.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  if (action != "NONE") x = in_case(x, action == "LOWER" ? Case::lower : Case::upper);
  const Value y = pad(x.bytes, {0, 0}, {max(1 - x.bytes.size(0), 0), 0}, Scalar::of(DType::u8, 0));
  return {Text{rank == 2 ? unsqueeze(y, 0) : y}};
}

constexpr Operator kOperators[] = {
    {"RegexFullMatch", match},
    {"StringConcat", join_strings},
    {"StringNormalizer", normalize},
    {"StringSplit", split_strings},
};

}  // namespace

std::span<const Operator> string_operators() { return kOperators; }

}  // namespace tenon::onnx
