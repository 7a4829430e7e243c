#include "backend/torch/python_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/text.h"

namespace tenon::torch {
namespace {

constexpr size_t kLongestName = 48;
constexpr size_t kWidth = 120;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_word(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

/// Takes the first character off `text`.
uint32_t take_character(std::string_view& text) {
  constexpr uint32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  uint32_t code = lead & (0x7f >> length);
  bool is_valid = length >= 2 && length <= std::min<size_t>(text.size(), 4);
  for (size_t next = 1; is_valid && next < length; ++next) {
    is_valid = (text[next] & 0xc0) == 0x80;
    code = code << 6 | (text[next] & 0x3f);
  }
  is_valid = is_valid && code >= kLeastOfLength[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  text.remove_prefix(is_valid ? length : 1);
  return is_valid || length == 0 ? code : 0xdc00 + lead;
}

std::string escaped(std::string_view text, std::string_view marked) {
  std::string result;
  while (!text.empty()) {
    const uint32_t code = take_character(text);
    if (code == '\n') {
      result += "\\n";
    } else if (code < ' ' || code > '~') {
      result += code > 0xffff ? fmt::format("\\U{:08x}", code) : fmt::format("\\u{:04x}", code);
    } else {
      if (marked.find(static_cast<char>(code)) != std::string_view::npos) result += '\\';
      result += static_cast<char>(code);
    }
  }
  return result;
}

/// Calls `visit` with each position outside strings and comments, and the brackets that are open before it.
void walk_code(std::string_view code, const std::function<void(size_t position, int depth)>& visit) {
  int depth = 0;
  for (size_t position = 0; position < code.size(); ++position) {
    const char letter = code[position];
    if (letter == '#') {
      position = std::min(code.find('\n', position), code.size());
    } else if (letter == '"') {
      for (++position; position < code.size() && code[position] != '"';) position += code[position] == '\\' ? 2 : 1;
    } else {
      visit(position, depth);
      depth += static_cast<int>(letter == '(' || letter == '[') - static_cast<int>(letter == ')' || letter == ']');
    }
  }
}

/// The line, with each argument of the call that ends it on a line of its own.
Texts broken(std::string_view line) {
  std::vector<size_t> cuts;
  size_t end = 0;
  walk_code(line, [&](size_t position, int depth) {
    if (depth == 0 && line[position] == '(') cuts = {position};
    if (depth == 1 && line[position] == ',') cuts.push_back(position);
    if (depth == 1 && line[position] == ')') end = position;
  });
  if (cuts.size() < 2 || end < cuts.back() || end + 2 < line.size()) return {std::string(line)};
  cuts.push_back(end);
  Texts lines = {std::string(line.substr(0, cuts[0] + 1))};
  const std::string margin(line.find_first_not_of(' '), ' ');
  for (size_t cut = 1; cut < cuts.size(); ++cut) {
    std::string_view argument = line.substr(cuts[cut - 1] + 1, cuts[cut] - cuts[cut - 1] - 1);
    if (argument.starts_with(' ')) argument.remove_prefix(1);
    if (!argument.empty()) lines.push_back(fmt::format("{}    {},", margin, argument));
  }
  lines.push_back(margin + std::string(line.substr(end)));
  return lines;
}

}  // namespace

std::string string_literal(std::string_view text) { return '"' + escaped(text, "\"\\") + '"'; }

std::string one_line(std::string_view text) { return escaped(text, ""); }

std::string tuple(const Texts& items) { return "(" + join(items, ", ") + (items.size() == 1 ? ",)" : ")"); }

std::string bracketed(const std::string& code) {
  bool is_compound = code.starts_with('-') || code.starts_with('~');
  walk_code(code, [&](size_t position, int depth) { is_compound |= depth == 0 && code[position] == ' '; });
  return is_compound ? "(" + code + ")" : code;
}

std::string indented(std::string_view code, int depth) {
  const std::string margin(4 * static_cast<size_t>(depth), ' ');
  std::string result;
  while (!code.empty()) {
    const std::string_view line = code.substr(0, code.find('\n'));
    code.remove_prefix(std::min(line.size() + 1, code.size()));
    for (const std::string& part : margin.size() + line.size() > kWidth ? broken(line) : Texts{std::string(line)})
      result += part.empty() ? "\n" : margin + part + '\n';
  }
  return result;
}

std::set<std::string> identifiers_in(std::string_view code) {
  std::set<std::string> names;
  walk_code(code, [&](size_t position, int) {
    const char before = position > 0 ? code[position - 1] : ' ';
    if (!is_word(code[position]) || is_digit(code[position]) || is_word(before) || before == '.') return;
    const std::string_view rest = code.substr(position);
    names.emplace(rest.begin(), std::ranges::find_if_not(rest, is_word));
  });
  return names;
}

DType carrier_of(DType dtype) {
  if (dtype == DType::u16) return DType::i16;
  if (dtype == DType::u32) return DType::i32;
  if (dtype == DType::u64) return DType::i64;
  return is_small(dtype) ? DType::u8 : dtype;
}

std::string torch_type(DType dtype) {
  constexpr std::string_view kNames[] = {
      "bool",       "int8",          "int16",           "int32",       "int64",           "uint8",         "uint16",
      "uint32",     "uint64",        "float16",         "bfloat16",    "float32",         "float64",       "complex64",
      "complex128", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"};
  static_assert(std::size(kNames) == static_cast<size_t>(DType::fp4));
  return fmt::format("torch.{}", dtype < DType::fp4 ? kNames[static_cast<int>(dtype)] : "uint8");
}

std::string literal(Scalar value) {
  value.dtype = carrier_of(value.dtype);
  if (value.dtype == DType::boolean) return value.bits != 0 ? "True" : "False";
  if (!is_float(value.dtype)) return std::to_string(value.to_integer());
  const double number = value.to_double();
  if (std::isnan(number)) return "nan";
  // Python reads a double, which must still round to the value.
  std::string text = fmt::format("{}", static_cast<float>(number));
  if (value.dtype == DType::f64 || std::abs(number) > 1e38 || std::abs(number) < 1e-37 ||
      Scalar::of(value.dtype, std::stod(text)) != value)
    text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string polynomial(const Size& size, const std::function<std::string(const Atom&)>& spell) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    const std::string digits = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (text.empty() && coefficient < 0) text = "-";
    text += factors.empty() ? digits : digits == "1" ? factors : digits + " * " + factors;
  };
  for (const Term& term : size.terms())
    append(term.coefficient, join(term.factors, " * ", [&](const AtomRef& atom) { return spell(*atom); }));
  if (size.offset() != 0 || text.empty()) append(size.offset(), "");
  return text;
}

Names::Names()
    : taken_(identifiers_in(
          "False None True and as assert async await break class continue def del elif else except finally for from "
          "global if import in is lambda nonlocal not or pass raise return try while with yield "
          "abs bool float int len list max min range slice tuple")) {}

std::string Names::fresh(std::string_view wish) {
  std::string stem;
  for (const char letter : wish.substr(0, kLongestName)) {
    if (is_word(letter) && letter != '_') {
      stem += letter;
    } else if (!stem.empty() && !stem.ends_with('_')) {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty() || is_digit(stem[0])) stem.insert(0, "n");
  std::string name = stem;
  for (int number = 1; !taken_.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
  return name;
}

}  // namespace tenon::torch
