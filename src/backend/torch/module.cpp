#include "backend/torch/module.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backend/torch/python_sources.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::torch {
namespace {

constexpr int kDeepestInline = 2;

/// The name that a top-level definition gives.
std::string defined_name(std::string_view text) {
  if (text.starts_with('@')) text.remove_prefix(text.find('\n') + 1);
  if (text.starts_with("def ") || text.starts_with("class ")) text.remove_prefix(text.find(' ') + 1);
  return std::string(text.substr(0, text.find_first_of(" (:")));
}

}  // namespace

Module::Module(const Texts& sources) {
  for (const std::string& source : sources) {
    // Definitions follow the imports, and two blank lines lie between them.
    std::string_view text = python_sources().at(source);
    text.remove_prefix(text.find_first_not_of('\n', text.find('\n', text.rfind("\nfrom ") + 1)));
    while (!text.empty()) {
      const size_t end = std::min(text.find("\n\n\n"), text.size() - 1);
      support_.push_back({defined_name(text), text.substr(0, end + 1)});
      names_.reserve(support_.back().name);
      text.remove_prefix(std::min(end + 3, text.size()));
    }
  }
  for (const std::string& name : identifiers_in("torch F Tensor inf nan triton tl w device run forward load PROGRAM"))
    names_.reserve(name);
  symbols_[kRunSymbol] = "run";
}

std::string Module::numbered(const std::string& stem) { return fresh(fmt::format("{}_{}", stem, counts_[stem]++)); }

const std::string& Module::local(size_t number) {
  while (locals_.size() <= number) locals_.push_back(fresh(fmt::format("t{}", locals_.size())));
  return locals_[number];
}

const std::string& Module::symbol(const std::string& name) {
  const auto [entry, is_new] = symbols_.try_emplace(name);
  if (is_new) entry->second = fresh(name.starts_with(kBoundMark) ? "size" + name : name);
  return entry->second;
}

Texts Module::context_of(std::string_view code) const {
  const std::set<std::string> used = identifiers_in(code);
  Texts names = {"w", "device"};
  for (const auto& [symbol, name] : symbols_) names.push_back(name);
  std::erase_if(names, [&](const std::string& name) { return !used.contains(name); });
  return names;
}

size_t Module::add_weight(const Tensor& tensor) {
  const auto [entry, is_new] =
      weight_positions_.try_emplace({tensor.data(), describe(tensor.dtype(), tensor.extents())}, weights_.size());
  if (is_new) weights_.push_back(tensor);
  return entry->second;
}

std::string Module::function(const std::string& key, std::string_view wish,
                             const std::function<std::string(const std::string&)>& write) {
  const auto [entry, is_new] = function_names_.try_emplace(key);
  if (is_new) {
    entry->second = fresh(wish);
    const std::string definition = write(entry->second);
    functions_ += "\n\n" + definition;
  }
  return entry->second;
}

std::string Module::support_for(std::string_view code) const {
  std::set<std::string> used = identifiers_in(code);
  std::vector<bool> needed(support_.size());
  for (bool grown = true; std::exchange(grown, false);) {
    for (size_t position = support_.size(); position-- > 0;) {
      if (needed[position] || !used.contains(support_[position].name)) continue;
      needed[position] = grown = true;
      used.merge(identifiers_in(support_[position].text));
    }
  }
  std::string text;
  for (size_t position = 0; position < support_.size(); ++position) {
    if (needed[position]) text.append("\n\n").append(support_[position].text);
  }
  return text;
}

std::string SizeWriter::size(const Size& size) {
  return polynomial(size, [&](const Atom& factor) { return atom(factor); });
}

Texts SizeWriter::sizes(std::span<const Size> sizes) {
  Texts texts;
  for (const Size& each : sizes) texts.push_back(size(each));
  return texts;
}

std::string SizeWriter::take_definitions() {
  variables_.clear();
  return std::exchange(definitions_, {});
}

std::string SizeWriter::atom(const Atom& atom) {
  expect(atom.kind != Atom::Kind::index, "a size has no index");
  if (atom.kind == Atom::Kind::symbol) return module_.symbol(atom.name);
  if (const auto known = variables_.find(atom.hash); known != variables_.end()) return known->second;
  const Texts operands = sizes(atom.operands);
  std::string text;
  if (atom.kind == Atom::Kind::quotient) {
    const std::string divisor = atom.operands[1].constant() ? operands[1] : "max(" + operands[1] + ", 1)";
    text = fmt::format("({} // {})", bracketed(operands[0]), divisor);
  } else {
    const bool is_broadcast = atom.kind == Atom::Kind::broadcast;
    text = (is_broadcast ? "broadcast_size" : atom.kind == Atom::Kind::min ? "min" : "max") + tuple(operands);
  }
  if (atom.depth <= kDeepestInline) return text;
  const std::string& name = variables_[atom.hash] = module_.numbered("extent");
  definitions_ += fmt::format("{} = {}\n", name, text);
  return name;
}

std::string place_of(const Origin& origin) { return origin && !origin->label.empty() ? origin->label + ": " : ""; }

}  // namespace tenon::torch
