// The numbers of fields are those of onnx.proto. A field of another number or wire type is skipped, as protobuf does.
#include "onnx/proto.h"

#include <algorithm>
#include <bit>
#include <protozero/pbf_reader.hpp>

#include "ir/type.h"
#include "onnx/order.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

using protozero::pbf_wire_type;
using Reader = protozero::pbf_reader;

/// Of one node, which may become a few nodes of the graph for each before they are counted.
constexpr size_t kMaxOperands = 65'536;

constexpr uint32_t number(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::varint); }
constexpr uint32_t bytes(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::length_delimited); }
constexpr uint32_t four_bytes(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::fixed32); }
constexpr uint32_t eight_bytes(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::fixed64); }

std::string_view text(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

std::string_view domain(Reader& reader) {
  const std::string_view name = text(reader);
  return name == "ai.onnx" ? "" : name;
}

template <typename T, typename Range>
void append(std::vector<T>& list, const Range& range) {
  for (const auto value : range) list.push_back(value);
}

void check_rank(std::string_view name, size_t rank) {
  if (rank > kMaxRank) fail("the tensor '{}' has {} axes, and the limit is {}", name, rank, kMaxRank);
}

std::pair<std::string_view, std::string_view> parse_entry(Reader reader) {
  std::pair<std::string_view, std::string_view> entry;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): entry.first = text(reader); break;
      case bytes(2): entry.second = text(reader); break;
      default: reader.skip();
    }
  }
  return entry;
}

/// Joins floats that come in several runs, or one by one, into `listed`.
void list_floats(Reader reader, TensorProto& tensor) {
  tensor.raw.reset();
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(4): append(tensor.listed, reader.get_packed_fixed32()); break;
      case four_bytes(4): tensor.listed.push_back(reader.get_fixed32()); break;
      case bytes(10): append(tensor.listed, reader.get_packed_fixed64()); break;
      case eight_bytes(10): tensor.listed.push_back(reader.get_fixed64()); break;
      default: reader.skip();
    }
  }
}

TensorProto parse_tensor(const Reader& message) {
  TensorProto tensor;
  std::optional<std::string_view> raw_data;
  bool scattered = false;
  for (Reader reader = message; reader.next();) {
    switch (reader.tag_and_type()) {
      case number(1): tensor.dims.push_back(reader.get_int64()); break;
      case bytes(1): append(tensor.dims, reader.get_packed_int64()); break;
      case number(2): tensor.data_type = reader.get_int32(); break;
      case bytes(4):
      case bytes(10):
        scattered |= tensor.raw.has_value();
        tensor.raw = text(reader);
        break;
      case four_bytes(4):
      case eight_bytes(10):
        scattered = true;
        reader.skip();
        break;
      case number(5):
      case number(7):
      case number(11): tensor.listed.push_back(reader.get_uint64()); break;
      case bytes(5):
      case bytes(7):
      case bytes(11): append(tensor.listed, reader.get_packed_uint64()); break;
      case bytes(6): tensor.strings.push_back(text(reader)); break;
      case bytes(8): tensor.name = text(reader); break;
      case bytes(9): raw_data = text(reader); break;
      case bytes(13): tensor.external.insert(parse_entry(reader.get_message())); break;
      case number(14): tensor.is_external = reader.get_int32() == 1; break;
      default: reader.skip();
    }
  }
  check_rank(tensor.name, tensor.dims.size());
  if (scattered) list_floats(message, tensor);
  if (raw_data) tensor.raw = raw_data;
  return tensor;
}

Dimension parse_dimension(Reader reader) {
  Dimension dimension;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case number(1): dimension.value = reader.get_int64(); break;
      case bytes(2): dimension.name = text(reader); break;
      default: reader.skip();
    }
  }
  return dimension;
}

void parse_tensor_type(Reader reader, ValueInfoProto& info) {
  info.kind = "tensor";
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case number(1): info.data_type = reader.get_int32(); break;
      case bytes(2):
        info.shape = std::vector<Dimension>();
        for (Reader shape = reader.get_message(); shape.next(1, pbf_wire_type::length_delimited);) {
          info.shape->push_back(parse_dimension(shape.get_message()));
        }
        break;
      default: reader.skip();
    }
  }
}

void parse_type(Reader reader, ValueInfoProto& info);

/// An optional may hold a sequence, and neither holds another container.
void parse_container(Reader& reader, ValueInfoProto& info) {
  bool& flag = reader.tag() == 4 ? info.is_sequence : info.is_optional;
  const bool is_nested = info.is_sequence || flag;
  Reader content = reader.get_message();
  flag = true;
  if (is_nested) info.kind = "sequence or optional inside another";
  if (!is_nested && content.next(1, pbf_wire_type::length_delimited)) parse_type(content.get_message(), info);
}

void parse_type(Reader reader, ValueInfoProto& info) {
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): parse_tensor_type(reader.get_message(), info); continue;
      case bytes(4):
      case bytes(9): parse_container(reader, info); continue;
      case bytes(5): info.kind = "map"; break;
      case bytes(8): info.kind = "sparse tensor"; break;
      default: break;
    }
    reader.skip();
  }
}

ValueInfoProto parse_value_info(Reader reader) {
  ValueInfoProto info;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): info.name = text(reader); break;
      case bytes(2): parse_type(reader.get_message(), info); break;
      default: reader.skip();
    }
  }
  if (info.shape) check_rank(info.name, info.shape->size());
  return info;
}

/// The nodes, attributes, initializers, inputs, outputs and functions so far. Each may take two bytes in the file, and
/// a hundred times that once parsed.
class Parts {
 public:
  template <typename Part>
  void add(std::vector<Part>& list, Part part) {
    if (++count_ > kMaxParts)
      fail("it has more than {} nodes, attributes, initializers, inputs, outputs and functions in all", kMaxParts);
    list.push_back(std::move(part));
  }

 private:
  static constexpr int64_t kMaxParts = 2'000'000;
  int64_t count_ = 0;
};

GraphProto parse_graph(Reader reader, int depth, Parts& parts);

AttributeProto parse_attribute(Reader reader, int depth, Parts& parts) {
  AttributeProto attribute;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): attribute.name = text(reader); break;
      case four_bytes(2): attribute.real = reader.get_float(); break;
      case number(3): attribute.integer = reader.get_int64(); break;
      case bytes(4): attribute.text = text(reader); break;
      case bytes(5): attribute.tensor = std::make_shared<TensorProto>(parse_tensor(reader.get_message())); break;
      case bytes(6):
        attribute.graph = std::make_shared<GraphProto>(parse_graph(reader.get_message(), depth + 1, parts));
        break;
      case four_bytes(7): attribute.reals.push_back(reader.get_float()); break;
      case bytes(7): append(attribute.reals, reader.get_packed_float()); break;
      case number(8): attribute.integers.push_back(reader.get_int64()); break;
      case bytes(8): append(attribute.integers, reader.get_packed_int64()); break;
      case bytes(9): attribute.texts.push_back(text(reader)); break;
      case number(20): attribute.kind = static_cast<AttributeProto::Kind>(reader.get_int32()); break;
      case bytes(21): attribute.reference = text(reader); break;
      default: reader.skip();
    }
  }
  return attribute;
}

NodeProto parse_node(Reader reader, int depth, Parts& parts) {
  NodeProto node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): node.inputs.push_back(text(reader)); break;
      case bytes(2): node.outputs.push_back(text(reader)); break;
      case bytes(3): node.name = text(reader); break;
      case bytes(4): node.op_type = text(reader); break;
      case bytes(5):
        if (depth > kMaxNesting) fail("{}: subgraphs are nested more than {} deep", label_of(node), kMaxNesting);
        parts.add(node.attributes, parse_attribute(reader.get_message(), depth, parts));
        break;
      case bytes(7): node.domain = domain(reader); break;
      case bytes(8): node.overload = text(reader); break;
      default: reader.skip();
    }
  }
  if (std::max(node.inputs.size(), node.outputs.size()) > kMaxOperands)
    fail("{}: it has more than {} inputs or outputs", label_of(node), kMaxOperands);
  return node;
}

GraphProto parse_graph(Reader reader, int depth, Parts& parts) {
  GraphProto graph;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): parts.add(graph.nodes, parse_node(reader.get_message(), depth, parts)); break;
      case bytes(5): parts.add(graph.initializers, parse_tensor(reader.get_message())); break;
      case bytes(11): parts.add(graph.inputs, parse_value_info(reader.get_message())); break;
      case bytes(12): parts.add(graph.outputs, parse_value_info(reader.get_message())); break;
      case bytes(15): fail("sparse initializers are not supported");
      default: reader.skip();
    }
  }
  put_in_order(graph);
  return graph;
}

Opsets::value_type parse_opset(Reader reader) {
  std::string_view name;
  int64_t version = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): name = domain(reader); break;
      case number(2): version = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  return {name, version};
}

FunctionProto parse_function(Reader reader, Parts& parts) {
  FunctionProto function;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): function.name = text(reader); break;
      case bytes(4): parts.add(function.body.inputs, {text(reader)}); break;
      case bytes(5): parts.add(function.body.outputs, {text(reader)}); break;
      case bytes(7): parts.add(function.body.nodes, parse_node(reader.get_message(), 1, parts)); break;
      case bytes(9): function.opsets.insert(parse_opset(reader.get_message())); break;
      case bytes(10): function.domain = domain(reader); break;
      case bytes(11): parts.add(function.defaults, parse_attribute(reader.get_message(), 1, parts)); break;
      case bytes(13): function.overload = text(reader); break;
      default: reader.skip();
    }
  }
  put_in_order(function.body);
  return function;
}

ModelProto parse_fields(Reader reader) {
  ModelProto model;
  Parts parts;
  bool has_graph = false;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case number(1): model.ir_version = reader.get_int64(); break;
      case bytes(7):
        model.graph = parse_graph(reader.get_message(), 0, parts);
        has_graph = true;
        break;
      case bytes(8): model.opsets.insert(parse_opset(reader.get_message())); break;
      case bytes(25): parts.add(model.functions, parse_function(reader.get_message(), parts)); break;
      default: reader.skip();
    }
  }
  if (!has_graph) fail("it holds no graph, so it is truncated or is not an ONNX model");
  if (model.opsets.empty()) fail("it names no opset, so it is truncated or is not an ONNX model");
  return model;
}

}  // namespace

ModelProto parse_model(std::string_view bytes) {
  static_assert(std::endian::native == std::endian::little, "tensors are read in place");
  try {
    return parse_fields(Reader(bytes.data(), bytes.size()));
  } catch (const protozero::end_of_buffer_exception&) {
    fail("a field runs past the end of its {} bytes, so it is truncated or is not an ONNX model", bytes.size());
  } catch (const protozero::exception&) {
    fail("it is not valid protobuf, so it is damaged or is not an ONNX model");
  }
}

std::string label_of(const NodeProto& node) {
  const std::string_view name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  return fmt::format("node '{}' ({})", name, node.op_type);
}

}  // namespace tenon::onnx
