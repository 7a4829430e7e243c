// The messages of an ONNX file, as far as the importer reads them. Every text and tensor is a view of the file's bytes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::onnx {

/// How deep subgraphs and calls of functions may nest.
constexpr int kMaxNesting = 64;

struct GraphProto;

struct TensorProto {
  std::string_view name;
  int32_t data_type = 0;
  std::vector<int64_t> dims;
  /// The elements as they lie in memory, from `raw_data`, or from `float_data` or `double_data` in one packed run.
  std::optional<std::string_view> raw;
  /// Otherwise the elements' bits, from whichever field lists them.
  std::vector<uint64_t> listed;
  std::vector<std::string_view> strings;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
};

struct AttributeProto {
  /// The numbers are the format's own.
  enum class Kind : int32_t { undefined, real, integer, text, tensor, graph, reals, integers, texts };

  std::string_view name;
  std::string_view reference;  ///< The attribute of the enclosing function that this one stands for.
  Kind kind = Kind::undefined;
  float real = 0;
  int64_t integer = 0;
  std::string_view text;
  std::shared_ptr<const TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;  ///< Empty for the default domain, however the file spells it.
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

/// A declared size: a number, a name, or neither.
struct Dimension {
  std::optional<int64_t> value;
  std::string_view name;
};

struct ValueInfoProto {
  std::string_view name;
  std::string_view kind = "value without a type";  ///< Or "tensor", "map", and so on, inside any sequence or optional.
  bool is_sequence = false;
  bool is_optional = false;
  int32_t data_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;  ///< Each after those whose outputs it reads.
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<std::string_view> captures;  ///< The names that it reads from enclosing graphs.
};

/// The version of each domain of operators.
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  GraphProto body;
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

/// The model that `bytes` serialise, or an `Error` that says what is wrong with them.
ModelProto parse_model(std::string_view bytes);

/// How messages name a node: "node 'fc1' (Gemm)".
std::string label_of(const NodeProto& node);

}  // namespace tenon::onnx
