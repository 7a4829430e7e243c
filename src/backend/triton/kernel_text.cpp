#include "backend/triton/kernel_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "backend/torch/python_text.h"
#include "support/text.h"

namespace tenon::triton {

Reach& Reach::operator|=(const Reach& other) {
  rows = std::max(rows, other.rows);
  columns = std::max(columns, other.columns);
  depth = std::max(depth, other.depth);
  bounds.insert(other.bounds.begin(), other.bounds.end());
  return *this;
}

void KernelText::line(const std::string& code) { scopes_.back().text += code + '\n'; }

std::string KernelText::variable(std::string_view stem, const std::string& code) {
  std::string name = fmt::format("{}{}", stem, count_++);
  line(name + " = " + code);
  return name;
}

std::string KernelText::let(const std::string& code) {
  return remembered(code, [&] { return Element{variable("v", code)}; }).code;
}

Element KernelText::remembered(const std::string& key, const std::function<Element()>& make) {
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.known.find(key); found != scope.known.end()) return found->second;
  }
  const Element made = make();
  return scopes_.back().known[key] = made;
}

Element KernelText::hoisted(size_t depth, const std::function<Element()>& make) {
  const auto first = scopes_.begin() + static_cast<ptrdiff_t>(depth) + 1;
  std::vector<Scope> open(std::make_move_iterator(first), std::make_move_iterator(scopes_.end()));
  scopes_.resize(depth + 1);
  Element result = make();
  std::ranges::move(open, std::back_inserter(scopes_));
  return result;
}

Size KernelText::declare(const std::string& name, const Size& extent, Reach reach) {
  reach.depth = scopes_.size() - 1;
  indices_.emplace(name, std::move(reach));
  return Size::index(name, extent);
}

Size KernelText::program(const Size& count) {
  line(fmt::format("program = tl.program_id(0).to({})", index_type_));
  return declare("program", count, {});
}

Lanes KernelText::lanes(Axis axis, const Size& start, int64_t width, const Size& extent) {
  const bool is_row = axis == Axis::rows;
  const std::string code =
      fmt::format("{}tl.arange(0, {}){}{}", start == 0 ? "" : size(start) + " + ", width,
                  is_row ? "[:, None]" : "[None, :]", index_type_ == "tl.int64" ? ".to(tl.int64)" : "");
  const std::string end = size(extent);
  const Element index = remembered(code + " < " + end, [&] {
    const std::string name = variable(is_row ? "row" : "column", code);
    line(fmt::format("has_{0} = {0} < {1}", name, end));
    return Element{name, {.rows = is_row ? width : 1, .columns = is_row ? 1 : width, .bounds = {"has_" + name}}};
  });
  return {declare(index.code, extent, index.reach), index.reach};
}

Size KernelText::index(const Element& value, const Size& extent) { return declare(value.code, extent, value.reach); }

void KernelText::loop(const Size& extent, int64_t step, const std::function<void(const Size&)>& body) {
  const std::string counter = fmt::format("step{}", count_++);
  const std::string header = fmt::format("for {} in range(0, {}, {}):\n", counter, size(extent), step);
  scopes_.emplace_back();
  body(declare(variable("at", fmt::format("tl.cast({}, {})", counter, index_type_)), extent, {}));
  const std::string text = torch::indented(scopes_.back().text, 1);
  scopes_.pop_back();
  scopes_.back().text += header + text;
}

void KernelText::for_each(const Size& extent, const std::function<void(const Size&)>& body) { loop(extent, 1, body); }

void KernelText::for_tiles(const Size& extent, int64_t width, const std::function<void(const Size&)>& body) {
  if (extent == 0) return;
  if (extent.constant() && extent.offset() <= width) return body(0);
  loop(extent, width, body);
}

std::string KernelText::atom(const Atom& atom) {
  if (atom.kind <= Atom::Kind::index) return atom.name;
  std::string result = size(atom.operands[0]);
  for (const Size& operand : std::span(atom.operands).subspan(1)) {
    const std::string other = size(operand);
    if (atom.kind == Atom::Kind::broadcast) {
      result = let(fmt::format("tl.where({0} == 1, {1}, {0})", result, other));
    } else if (atom.kind != Atom::Kind::quotient) {
      result = let(fmt::format("tl.{}({}, {})", atom.kind == Atom::Kind::min ? "minimum" : "maximum", result, other));
    } else {
      const std::string divisor = operand.constant() ? other : let(fmt::format("tl.maximum({}, 1)", other));
      result = let(is_nonnegative(atom.operands[0]) ? fmt::format("{} // {}", result, divisor)
                                                    : fmt::format("floor_div({}, {})", result, divisor));
    }
  }
  return result;
}

std::string KernelText::size(const Size& size) {
  const std::string code = torch::polynomial(size, [&](const Atom& factor) { return atom(factor); });
  return size.constant() || size.atom() != nullptr ? code : let(code);
}

std::string KernelText::tile(const Size& size) {
  const std::string code = this->size(size);
  return reach_of({&size, 1}).bounds.empty() ? let(fmt::format("tl.full((1, 1), {}, {})", code, index_type_)) : code;
}

Reach KernelText::reach_of(std::span<const Size> sizes) const {
  Reach reach;
  for (const Size& size : sizes) {
    any_atom(size, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::index) reach |= indices_.at(atom.name);
      return false;
    });
  }
  return reach;
}

std::string KernelText::mask(const Reach& reach, std::vector<std::string> conditions) {
  conditions.insert(conditions.begin(), reach.bounds.begin(), reach.bounds.end());
  if (conditions.size() < 2) return conditions.empty() ? "" : conditions[0];
  return let(join(conditions, " & "));
}

std::vector<std::string> KernelText::inside(const Position& position, const Shape& shape) {
  std::vector<std::string> conditions;
  const auto require = [&](const Size& low, const Size& high) {
    const Truth holds = at_most(low + 1, high);
    if (holds == Truth::no) conditions.push_back(filled({DType::boolean, 0}));
    if (holds != Truth::unknown) return;
    const std::string left = reach_of(Shape{low, high}).bounds.empty() ? tile(low) : size(low);
    conditions.push_back(let(fmt::format("{} < {}", left, size(high))));
  };
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require(-1, position[axis]);
    require(position[axis], shape[axis]);
  }
  return conditions;
}

std::string triton_type(DType dtype) {
  if (dtype == DType::boolean) return "tl.int1";
  if (dtype == DType::bf16) return "tl.int16";
  return fmt::format("tl.{}{}", is_float(dtype) ? "float" : is_signed(dtype) ? "int" : "uint", 8 * size_of(dtype));
}

std::string filled(Scalar value, const Reach& reach) {
  const auto full = [&](const auto& number, const std::string& type) {
    return fmt::format("tl.full(({}, {}), {}, {})", reach.rows, reach.columns, number, type);
  };
  const std::string type = triton_type(value.dtype);
  if (value.dtype == DType::bf16) return full(static_cast<int16_t>(value.bits), type);
  if (!is_float(value.dtype)) return is_signed(value.dtype) ? full(value.to_integer(), type) : full(value.bits, type);
  const double number = value.to_double();
  if (std::isinf(number)) return full(number < 0 ? R"(float("-inf"))" : R"(float("inf"))", type);
  if (value.bits == 0 || (number != 0 && !std::isnan(number))) return full(torch::literal(value), type);
  // Triton would lose the sign of -0.
  return fmt::format("{}.to({}, bitcast=True)", full(value.bits, fmt::format("tl.uint{}", 8 * size_of(value.dtype))),
                     type);
}

}  // namespace tenon::triton
