// What the parts of one script share: its names, its weights and its functions.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/torch/python_text.h"
#include "ir/graph.h"

namespace tenon::torch {

/// The symbol that counts a model's runs.
constexpr const char* kRunSymbol = "$run";

class Module {
 public:
  /// A script that may use what the named files of Python define.
  explicit Module(const Texts& sources);

  /// An identifier that nothing else in the script has.
  std::string fresh(std::string_view wish) { return names_.fresh(wish); }
  /// Another, made of `stem` and the next number for it.
  std::string numbered(const std::string& stem);
  /// The identifier of a function's variable number `number`.
  const std::string& local(size_t number);
  /// The identifier of a symbol.
  const std::string& symbol(const std::string& name);
  /// The weights, the device and the symbols, as far as `code` uses them.
  Texts context_of(std::string_view code) const;

  /// The position of the tensor in the list `w`. One that is there already is not added again.
  size_t add_weight(const Tensor& tensor);
  const std::vector<Tensor>& weights() const { return weights_; }

  /// The name of the function for `key`. The first time, it is like `wish`, and `write` gives its definition.
  std::string function(const std::string& key, std::string_view wish,
                       const std::function<std::string(const std::string& name)>& write);
  /// The functions so far.
  const std::string& functions() const { return functions_; }
  /// The supporting definitions that `code` needs, directly or through each other.
  std::string support_for(std::string_view code) const;

 private:
  struct Definition {
    std::string name;
    std::string_view text;
  };

  Names names_;
  std::vector<Definition> support_;
  std::map<std::string, int> counts_;
  Texts locals_;
  std::map<std::string, std::string> symbols_;
  std::vector<Tensor> weights_;
  std::map<std::pair<const void*, std::string>, size_t> weight_positions_;
  std::map<std::string, std::string> function_names_;
  std::string functions_;
};

/// Writes sizes for one stretch of code. A deep atom gets a variable, so that the text stays linear in the graph.
class SizeWriter {
 public:
  explicit SizeWriter(Module& module) : module_(module) {}

  std::string size(const Size& size);
  /// The sizes, each by itself.
  Texts sizes(std::span<const Size> sizes);
  /// The lines that set the variables so far, which are then forgotten.
  std::string take_definitions();

 private:
  std::string atom(const Atom& atom);

  Module& module_;
  std::map<uint64_t, std::string> variables_;
  std::string definitions_;
};

/// What opens a message about the origin: its label and a colon, or nothing.
std::string place_of(const Origin& origin);

}  // namespace tenon::torch
