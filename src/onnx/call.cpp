#include "onnx/call.h"

#include <algorithm>

#include "onnx/importer.h"
#include "onnx/malformed.h"
#include "onnx/ragged.h"
#include "ops/movement.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::onnx {
namespace {

using Kind = AttributeProto::Kind;

std::string_view name_of(Kind kind) {
  constexpr std::string_view kNames[] = {"of no type",       "a float", "an integer",       "a string",
                                         "a tensor",         "a graph", "a list of floats", "a list of integers",
                                         "a list of strings"};
  const auto index = static_cast<uint32_t>(kind);
  return index < std::size(kNames) ? kNames[index] : "of another type";
}

}  // namespace

std::string describe(const Datum& datum) {
  if (const Value* value = std::get_if<Value>(&datum)) return to_string(value->type());
  if (const Text* text = std::get_if<Text>(&datum)) return "string" + to_string(text->shape());
  return is_sequence(datum) ? "a sequence" : "empty";
}

Sequence tensors_in(const Datum& datum) {
  Datum copy = datum;
  Sequence tensors;
  for (const Value* place : places_in(copy)) tensors.push_back(*place);
  return tensors;
}

std::vector<Value*> places_in(Datum& datum) {
  if (Value* value = std::get_if<Value>(&datum)) return {value};
  if (Text* text = std::get_if<Text>(&datum)) return {&text->bytes};
  if (Ragged* ragged = std::get_if<Ragged>(&datum)) return {&ragged->data, &ragged->table};
  std::vector<Value*> places;
  if (Sequence* items = std::get_if<Sequence>(&datum)) {
    for (Value& item : *items) places.push_back(&item);
  }
  return places;
}

bool is_sequence(const Datum& datum) {
  return std::holds_alternative<Sequence>(datum) || std::holds_alternative<Ragged>(datum);
}

Call::Call(Importer& importer, const Scope& scope, const NodeProto& node, int64_t opset, Results inputs,
           Attributes attributes)
    : importer_(importer),
      scope_(scope),
      node_(node),
      opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)) {}

Graph& Call::graph() const { return importer_.graph(); }

const Datum& Call::datum(size_t position) {
  static const Datum kOmitted;
  inputs_read_ = std::max(inputs_read_, position + 1);
  return position < inputs_.size() ? inputs_[position] : kOmitted;
}

Value Call::input(size_t position) {
  if (!has(position)) fail("its input {} is missing", position + 1);
  const Value* value = std::get_if<Value>(&inputs_[position]);
  if (has_strings(position)) fail("its input {} holds strings, which is not supported", position + 1);
  if (value == nullptr) fail("its input {} must be a tensor, but is a sequence", position + 1);
  return *value;
}

bool Call::has_strings() const {
  return std::ranges::any_of(inputs_, [](const Datum& input) { return std::holds_alternative<Text>(input); });
}

Text Call::strings(size_t position) {
  if (!has_strings(position))
    fail("its input {} must hold strings, but is {}", position + 1, describe(datum(position)));
  return std::get<Text>(datum(position));
}

const Datum& Call::sequence(size_t position) {
  if (!is_sequence(datum(position)))
    fail("its input {} must be a sequence, but is {}", position + 1, describe(datum(position)));
  return datum(position);
}

Sequence Call::items(const Datum& sequence) {
  const Ragged* ragged = std::get_if<Ragged>(&sequence);
  return ragged != nullptr ? unpacked(*ragged, importer_.knowledge()) : std::get<Sequence>(sequence);
}

Value Call::floats(size_t position) {
  const Value x = input(position);
  if (!is_float(x.dtype())) fail("its input {} must hold floats, but is {}", position + 1, to_string(x.type()));
  return x;
}

Value Call::single(size_t position) {
  const Value x = input(position);
  if (equal(product(x.shape()), 1) == Truth::no) {
    fail("its input {} must have one element, but is {}", position + 1, to_string(x.type()));
  }
  return reshape(x, {});
}

std::vector<Value> Call::inputs() {
  std::vector<Value> values = {input(0)};
  while (values.size() < inputs_.size()) values.push_back(input(values.size()));
  return values;
}

Shape Call::sizes(Value x, std::string_view what) { return importer_.knowledge().sizes(x, Sign::any, what); }

Shape Call::counts(Value x, std::string_view what) { return importer_.knowledge().sizes(x, Sign::nonnegative, what); }

int64_t Call::fixed(const Size& size, std::string_view what) { return importer_.knowledge().value_of(size, what); }

Integers Call::constants(Value x, std::string_view what) {
  Integers result;
  for (const Scalar& scalar : importer_.knowledge().scalars(x, what))
    result.push_back(is_float(scalar.dtype) ? Scalar::of(DType::i64, scalar.to_double()).to_integer()
                                            : scalar.to_integer());
  return result;
}

std::vector<double> Call::numbers(Value x, std::string_view what) {
  std::vector<double> result;
  for (const Scalar& scalar : importer_.knowledge().scalars(x, what)) result.push_back(scalar.to_double());
  return result;
}

std::vector<std::optional<Size>> Call::known_sizes(Value x, std::string_view what) {
  return importer_.knowledge().known_sizes(x, what);
}

std::optional<Shape> Call::sizes_if_known(Value x) { return importer_.knowledge().known().sizes(x); }

std::optional<Scalar> Call::scalar_if_known(Value x) {
  if (product(x.shape()) != 1) return std::nullopt;
  const std::optional<std::vector<Scalar>> scalars = importer_.knowledge().known().scalars(x);
  return scalars ? std::optional(scalars->front()) : std::nullopt;
}

std::optional<double> Call::number_if_known(Value x) {
  const std::optional<Scalar> scalar = scalar_if_known(x);
  return scalar ? std::optional(scalar->to_double()) : std::nullopt;
}

const AttributeProto* Call::attribute(std::string_view name, Kind kind, bool optional) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    if (!optional) malformed("it needs the attribute '{}'", name);
    return nullptr;
  }
  attributes_read_.push_back(found->first);
  const AttributeProto* value = found->second;
  if (value->kind != kind)
    malformed("its attribute '{}' must be {}, but is {}", name, name_of(kind), name_of(value->kind));
  if ((kind == Kind::tensor && !value->tensor) || (kind == Kind::graph && !value->graph)) {
    malformed("its attribute '{}' has no value", name);
  }
  return value;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) {
  const AttributeProto* found = attribute(name, Kind::integer, fallback.has_value());
  return found != nullptr ? found->integer : *fallback;
}

double Call::real(std::string_view name, std::optional<double> fallback) {
  const AttributeProto* found = attribute(name, Kind::real, fallback.has_value());
  return found != nullptr ? found->real : static_cast<float>(*fallback);
}

std::string_view Call::text(std::string_view name, std::optional<std::string_view> fallback) {
  const AttributeProto* found = attribute(name, Kind::text, fallback.has_value());
  return found != nullptr ? found->text : *fallback;
}

Integers Call::integers(std::string_view name, std::optional<Integers> fallback) {
  const AttributeProto* found = attribute(name, Kind::integers, fallback.has_value());
  return found != nullptr ? found->integers : *std::move(fallback);
}

std::vector<float> Call::reals(std::string_view name) { return attribute(name, Kind::reals, false)->reals; }

std::vector<std::string_view> Call::texts(std::string_view name) { return attribute(name, Kind::texts, false)->texts; }

Tensor Call::tensor(std::string_view name) {
  return importer_.storage().read(*attribute(name, Kind::tensor, false)->tensor);
}

bool Call::holds_strings(std::string_view name) {
  return attribute(name, Kind::tensor, false)->tensor->data_type == kStringType;
}

const GraphProto& Call::subgraph(std::string_view name) { return *attribute(name, Kind::graph, false)->graph; }

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view value = text(name, *choices.begin());
  if (std::ranges::count(choices, value) == 0) {
    malformed("its attribute '{}' is '{}', but those supported are: {}", name, value, join(choices, ", "));
  }
  return value;
}

std::optional<Integers> Call::moved_integers(std::string_view name, int64_t since, size_t position) {
  if (opset_ < since) return has(name) ? std::optional(integers(name)) : std::nullopt;
  return has(position) ? std::optional(constants(input(position), fmt::format("input '{}'", name))) : std::nullopt;
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  attributes_read_.insert(attributes_read_.end(), names);
}

Results Call::inline_graph(const GraphProto& body, const Results& arguments) {
  return importer_.inline_graph(
      body, {&scope_, scope_.opsets, scope_.arguments, scope_.depth + 1, context_within(node_, scope_)}, arguments);
}

void Call::check_all_read() const {
  for (size_t position = inputs_read_; position < inputs_.size(); ++position) {
    if (inputs_[position].index() == 0) continue;
    malformed("it has {} inputs, but takes {} in opset {}", position + 1, inputs_read_, opset_);
  }
  for (const auto& [name, value] : attributes_) {
    if (std::ranges::count(attributes_read_, name) > 0) continue;
    malformed("its attribute '{}' is unknown or not supported in opset {}", name, opset_);
  }
}

}  // namespace tenon::onnx
