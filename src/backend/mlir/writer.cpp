#include "backend/mlir/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backend/mlir/spelling.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::mlir {
namespace {

std::string key_of(const Atom& atom) { return std::to_string(atom.hash); }

}  // namespace

std::string names_of(std::span<const Ssa> values) {
  return join(values, ", ", [](const Ssa& value) { return value.name; });
}

std::string types_of(std::span<const Ssa> values) {
  return join(values, ", ", [](const Ssa& value) { return value.type; });
}

std::string declarations_of(std::span<const Ssa> values) {
  return join(values, ", ", [](const Ssa& value) { return value.name + ": " + value.type; });
}

std::string Writer::indent() const { return std::string(2 * (scopes_.size() - 1), ' '); }

void Writer::add(const std::string& operation) {
  texts_.back() += indent() + operation + (locations_ == Locations::written ? location(origin) : "") + '\n';
}

Ssa Writer::add(std::string type, const std::string& operation) {
  Ssa result = fresh(std::move(type));
  add(result.name + " = " + operation);
  return result;
}

Ssas Writer::add_several(std::span<const Ssa> types, const std::string& operation) {
  Ssas results;
  for (const Ssa& model : types) results.push_back(fresh(model.type));
  add(results.empty() ? operation : names_of(results) + " = " + operation);
  return results;
}

Ssa Writer::kept(const std::string& key, const std::function<Ssa()>& make) {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(key); found != scope->end()) return found->second;
  }
  const Ssa made = make();
  return scopes_.back()[key] = made;
}

Ssa Writer::pure(std::string type, const std::string& operation) {
  return kept(operation, [&] { return add(std::move(type), operation); });
}

Ssa Writer::apply(std::string_view name, const Ssas& operands) {
  return pure(operands[0].type, fmt::format("{} {} : {}", name, names_of(operands), operands[0].type));
}

Ssa Writer::compare(std::string_view predicate, const Ssa& left, const Ssa& right) {
  return pure("i1", fmt::format("arith.cmp{} {}, {}, {} : {}", left.type.starts_with('i') ? 'i' : 'f', predicate,
                                left.name, right.name, left.type));
}

Ssa Writer::select(const Ssa& condition, const Ssa& then, const Ssa& otherwise) {
  return pure(then.type,
              fmt::format("arith.select {}, {}, {} : {}", condition.name, then.name, otherwise.name, then.type));
}

Ssa Writer::convert(std::string_view name, const Ssa& x, const std::string& type) {
  return x.type == type ? x : pure(type, fmt::format("{} {} : {} to {}", name, x.name, x.type, type));
}

std::string Writer::region(const std::function<void()>& write, const std::function<std::string()>& header) {
  texts_.emplace_back();
  const Origin outer_origin = origin;
  scopes_.emplace_back();
  write();
  scopes_.pop_back();
  origin = outer_origin;
  const std::string inner = std::move(texts_.back());
  texts_.pop_back();
  return "{\n" + (header ? indent() + header() + "\n" : "") + inner + indent() + "}";
}

void Writer::finish(std::string_view terminator, const Ssas& values) {
  add(values.empty() ? std::string(terminator)
                     : fmt::format("{} {} : {}", terminator, names_of(values), types_of(values)));
}

Ssas Writer::choose(const Ssa& condition, const std::function<Ssas()>& then, const std::function<Ssas()>& otherwise) {
  Ssas results;
  const std::string first = region([&] { finish("scf.yield", results = then()); });
  const std::string second = region([&] { finish("scf.yield", otherwise()); });
  return add_several(results,
                     fmt::format("scf.if {} -> ({}) {} else {}", condition.name, types_of(results), first, second));
}

Ssas Writer::repeat(const Ssa& count, const Ssas& carried,
                    const std::function<Ssas(const Ssa& turn, const Ssas&)>& body) {
  const Ssa zero = size(0);
  const Ssa one = size(1);
  const Ssa turn = fresh("index");
  Ssas current;
  std::vector<std::string> starts;
  for (const Ssa& start : carried) starts.push_back(current.emplace_back(fresh(start.type)).name + " = " + start.name);
  const std::string inside = region([&] { finish("scf.yield", body(turn, current)); });
  return add_several(
      carried, fmt::format("scf.for {} = {} to {} step {} iter_args({}) -> ({}) {}", turn.name, zero.name, count.name,
                           one.name, join(starts, ", "), types_of(carried), inside));
}

Ssa Writer::constant(Scalar value) {
  const std::string type = element_type(value.dtype);
  return pure(type, "arith.constant " + literal(value) + (value.dtype == DType::boolean ? "" : " : " + type));
}

Ssa Writer::size(const Size& size) {
  const auto number = [&](int64_t value) { return pure("index", fmt::format("arith.constant {} : index", value)); };
  std::optional<Ssa> total;
  for (const Term& term : size.terms()) {
    Ssa product = atom_value(*term.factors[0]);
    for (const AtomRef& factor : std::span(term.factors).subspan(1))
      product = apply("arith.muli", {product, atom_value(*factor)});
    if (term.coefficient != 1) product = apply("arith.muli", {product, number(term.coefficient)});
    total = total ? apply("arith.addi", {*total, product}) : product;
  }
  if (!total) return number(size.offset());
  return size.offset() == 0 ? *total : apply("arith.addi", {*total, number(size.offset())});
}

bool Writer::can_compute(const Size& size) const {
  return !any_atom(size, [&](const Atom& atom) {
    const auto defines = [&](const auto& scope) { return scope.contains(key_of(atom)); };
    return atom.kind == Atom::Kind::symbol && std::ranges::none_of(scopes_, defines);
  });
}

Ssas Writer::dynamic_sizes(const Shape& shape) {
  Ssas sizes;
  for (const Size& extent : shape) {
    if (!extent.constant()) sizes.push_back(size(extent));
  }
  return sizes;
}

/// A region's text is added to the one around it only when it ends, so this comes before any that is still open.
Ssa Writer::add_lazy(const Atom& atom) {
  const auto& [depth, operation] = lazy_.at(atom.hash);
  const Ssa result = fresh("index");
  texts_[depth] += fmt::format("{:{}}{} = {}\n", "", 2 * depth, result.name, operation);
  return scopes_[depth][key_of(atom)] = result;
}

Ssa Writer::atom_value(const Atom& atom) {
  return kept(key_of(atom), [&] {
    if (lazy_.contains(atom.hash)) return add_lazy(atom);
    expect(atom.kind > Atom::Kind::index, "a symbol or an index is used only where it has a value");
    Ssa result = size(atom.operands[0]);
    if (atom.kind == Atom::Kind::quotient)
      return apply(atom.nonnegative ? "arith.divui" : "arith.floordivsi", {result, size(max(atom.operands[1], 1))});
    for (const Size& operand : std::span(atom.operands).subspan(1)) {
      const Ssa next = size(operand);
      if (atom.kind == Atom::Kind::broadcast) {
        result = select(compare("eq", result, size(1)), next, result);
      } else {
        result = apply(atom.kind == Atom::Kind::min ? "arith.minsi" : "arith.maxsi", {result, next});
      }
    }
    return result;
  });
}

void Writer::define(const Size& variable, const Ssa& value) {
  if (variable.atom() != nullptr) scopes_.back()[key_of(*variable.atom())] = value;
}

void Writer::define_lazily(const Size& variable, std::string operation) {
  if (variable.atom() != nullptr) lazy_[variable.atom()->hash] = {texts_.size() - 1, std::move(operation)};
}

Size Writer::index(const Size& extent, const std::optional<Ssa>& value) {
  Size result = Size::index("i" + std::to_string(indices_++), extent);
  if (value) define(result, *value);
  return result;
}

}  // namespace tenon::mlir
