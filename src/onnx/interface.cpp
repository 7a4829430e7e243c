// The numbers of fields are those of onnx.proto.
#include "onnx/interface.h"

#include <protozero/pbf_reader.hpp>
#include <set>

#include "formats/foreign.h"
#include "onnx/proto.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

using protozero::pbf_wire_type;
using Reader = protozero::pbf_reader;

/// The content of each field `number` of `message`.
std::vector<std::string_view> fields(std::string_view message, uint32_t number) {
  std::vector<std::string_view> contents;
  for (Reader reader(message.data(), message.size()); reader.next(number, pbf_wire_type::length_delimited);) {
    const protozero::data_view view = reader.get_view();
    contents.emplace_back(view.data(), view.size());
  }
  return contents;
}

std::optional<std::string_view> field(std::string_view message, uint32_t number) {
  const std::vector<std::string_view> contents = fields(message, number);
  return contents.empty() ? std::nullopt : std::optional(contents.back());
}

std::string text(std::string_view message, uint32_t number) { return std::string(field(message, number).value_or("")); }

std::optional<int64_t> integer(std::string_view message, uint32_t number) {
  std::optional<int64_t> last;
  for (Reader reader(message.data(), message.size()); reader.next(number, pbf_wire_type::varint);) {
    last = reader.get_int64();
  }
  return last;
}

/// The element type in the first field of `message`.
std::string_view element_name(std::string_view message) {
  constexpr std::string_view kNames[] = {
      "undefined", "float",      "uint8",      "int8",         "uint16",         "int16",      "int32",
      "int64",     "string",     "bool",       "float16",      "double",         "uint32",     "uint64",
      "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
      "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"};
  const auto number = static_cast<uint64_t>(integer(message, 1).value_or(0));
  return kNames[number < std::size(kNames) ? number : 0];
}

std::string type_name(std::string_view type, int depth = 0) {
  if (depth > kMaxNesting) fail("a type is nested more than {} deep", kMaxNesting);
  const auto inner = [&](std::string_view outer, uint32_t number) {
    return type_name(field(outer, number).value_or(""), depth + 1);
  };
  if (const auto tensor = field(type, 1)) return fmt::format("tensor({})", element_name(*tensor));
  if (const auto sequence = field(type, 4)) return fmt::format("seq({})", inner(*sequence, 1));
  if (const auto map = field(type, 5)) return fmt::format("map({},{})", element_name(*map), inner(*map, 2));
  if (const auto sparse = field(type, 8)) return fmt::format("sparse_tensor({})", element_name(*sparse));
  if (const auto optional = field(type, 9)) return fmt::format("optional({})", inner(*optional, 1));
  return "";
}

DeclaredSize declared_size(std::string_view dimension) {
  if (const std::optional<int64_t> value = integer(dimension, 1); value >= 0) return *value;
  if (const auto name = field(dimension, 2)) return std::string(*name);
  return {};
}

Declaration declaration(std::string_view info) {
  std::string_view type = field(info, 2).value_or("");
  Declaration declared{text(info, 1), type_name(type)};
  if (const auto optional = field(type, 9)) type = field(*optional, 1).value_or("");
  if (const auto shape = field(field(type, 1).value_or(""), 2)) {
    declared.shape = std::vector<DeclaredSize>();
    for (const std::string_view dimension : fields(*shape, 1)) {
      declared.shape->push_back(declared_size(dimension));
      declared.denotations.push_back(text(dimension, 3));
    }
  }
  return declared;
}

Interface read_model(std::string_view model) {
  const std::optional<std::string_view> graph = field(model, 7);
  if (!graph) fail("it holds no graph");
  Interface interface{.ir_version = integer(model, 1).value_or(0),
                      .producer_name = text(model, 2),
                      .domain = text(model, 4),
                      .description = text(model, 6),
                      .graph_name = text(*graph, 2),
                      .graph_description = text(*graph, 10)};
  interface.version = integer(model, 5).value_or(interface.version);
  for (const std::string_view entry : fields(model, 14)) interface.metadata[text(entry, 1)] = text(entry, 2);
  std::set<std::string> initializers;
  for (const std::string_view tensor : fields(*graph, 5)) initializers.insert(text(tensor, 8));
  for (const std::string_view info : fields(*graph, 11)) {
    Declaration& input = interface.inputs.emplace_back(declaration(info));
    input.has_initializer = initializers.contains(input.name);
  }
  for (const std::string_view info : fields(*graph, 12)) interface.outputs.push_back(declaration(info));
  return interface;
}

}  // namespace

Interface read_interface(std::string_view bytes) {
  const auto refuse = [&](std::string_view fault) {
    if (const auto kind = foreign_kind(bytes)) return fmt::format("not an ONNX model: it is {}", *kind);
    return fmt::format("{}, so it is damaged or is not an ONNX model", fault);
  };
  try {
    return read_model(bytes);
  } catch (const Error& error) {
    fail("{}", refuse(error.what()));
  } catch (const protozero::exception&) {
    fail("{}", refuse("it is not valid protobuf"));
  }
}

}  // namespace tenon::onnx
