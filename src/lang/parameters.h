// A graph's parameters, and finding them in a file of weights.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/gguf.h"
#include "ir/graph.h"
#include "lang/program.h"

namespace tenon::lang {

struct Parameter {
  std::string name;  ///< The path of assignments that led to it.
  DType dtype = DType::f32;
  Extents extents;
  bool frozen = false;
  Span place;  ///< The call that made it, or its declaration in a graph.
  NodeId node;
};

/// The rules of the entry file's `rename` blocks, by which a file of weights calls the parameters.
class Renaming {
 public:
  /// Reads the rules of `module`, reporting those that are wrong.
  Renaming(const Module& module, Diagnostics& diagnostics);

  /// The name by each rule that matches, in order, and then `name` itself.
  std::vector<std::string> apply(const std::string& name) const;

 private:
  /// Plain text at even positions, and between them the names of placeholders.
  using Pattern = std::vector<std::string>;

  std::vector<std::pair<Pattern, Pattern>> rules_;
};

/// The tensor of each parameter, by its own name, as the options' weights hold it.
/// Throws one `Error` that lists the tensors which are missing or misshapen.
std::map<std::string, StoredTensor> load_weights(const Options& options, std::span<const Parameter> parameters,
                                                 const Renaming& renaming);

}  // namespace tenon::lang
