// What an ONNX file declares about itself: the types of its inputs and outputs as written, and its metadata.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tenon::onnx {

/// A declared size: neither of the two, a number, or a name.
using DeclaredSize = std::variant<std::monostate, int64_t, std::string>;

/// An input or an output.
struct Declaration {
  std::string name;
  std::string type;  ///< As the standard spells it, such as "seq(tensor(float))". Empty if none is declared.
  std::optional<std::vector<DeclaredSize>> shape;  ///< Of a tensor, or of an optional one.
  std::vector<std::string> denotations;            ///< What each axis stands for, or an empty string.
  bool has_initializer = false;
};

struct Interface {
  int64_t ir_version = 0;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::string producer_name;
  std::string domain;
  std::string description;
  int64_t version = std::numeric_limits<int64_t>::max();  ///< The greatest stands for none, as in ONNX Runtime.
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> metadata;
};

/// The interface of the model that `bytes` serialise, read without its nodes or weights, or an `Error`.
Interface read_interface(std::string_view bytes);

}  // namespace tenon::onnx
