// What an operator sees of the node that uses it: inputs, attributes, and the opset that fixes their meaning.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "onnx/proto.h"
#include "ops/value.h"

namespace tenon::onnx {

class Importer;
struct Scope;

/// A sequence, whose length is known at import.
using Sequence = std::vector<Value>;

/// What every tensor of a sequence has: an element type, a rank, and some of the sizes.
struct ItemType {
  DType dtype = DType::f32;
  std::vector<std::optional<Size>> sizes;

  bool operator==(const ItemType&) const = default;
};

/// A sequence of any length, held in two tensors.
struct Ragged {
  Value data;   ///< A vector of the elements of each item in turn, and no others.
  Value table;  ///< i64, with a row for each item: where it starts in `data`, and then its sizes.
  ItemType items;

  const Size& length() const { return table.size(0); }
};

/// A tensor of strings, in the form of ir/strings.h.
struct Text {
  Value bytes;

  Shape shape() const { return {bytes.shape().begin(), bytes.shape().end() - 1}; }
  const Size& width() const { return bytes.size(-1); }
};

/// What a name in a model stands for. An omitted input and an empty optional are nothing; a full one is its content.
using Datum = std::variant<std::monostate, Value, Sequence, Ragged, Text>;
using Results = std::vector<Datum>;
using Attributes = std::map<std::string_view, const AttributeProto*>;
using Integers = std::vector<int64_t>;

/// "a sequence", "empty" or a tensor's type, for messages.
std::string describe(const Datum& datum);
/// The tensors that it is made of.
Sequence tensors_in(const Datum& datum);
/// Where it holds them.
std::vector<Value*> places_in(Datum& datum);
/// Whether it is a sequence of either kind.
bool is_sequence(const Datum& datum);

/// One use of an operator. Whatever is missing or of the wrong kind is an `Error`; so, afterwards, is any input or
/// attribute that the operator did not ask for, since ignoring it could change the result.
class Call {
 public:
  Call(Importer& importer, const Scope& scope, const NodeProto& node, int64_t opset, Results inputs,
       Attributes attributes);

  Graph& graph() const;
  /// The version of the operator's domain.
  int64_t opset() const { return opset_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  /// Whether the node names its output at `position`.
  bool wants(size_t position) const { return position < output_count() && !node_.outputs[position].empty(); }

  /// The input at `position`, of whatever kind.
  const Datum& datum(size_t position);
  /// Whether the input at `position` is given.
  bool has(size_t position) { return datum(position).index() != 0; }
  /// Whether it holds strings, and whether any input does.
  bool has_strings(size_t position) { return std::holds_alternative<Text>(datum(position)); }
  bool has_strings() const;
  /// The tensor of numbers, the tensor of strings, or the sequence of either kind, at `position`.
  Value input(size_t position = 0);
  Text strings(size_t position = 0);
  const Datum& sequence(size_t position = 0);
  /// The tensors of a sequence. Their number decides the graph's structure, as with `fixed`.
  Sequence items(const Datum& sequence);
  /// Gives the operator `value` in place of an input that is given.
  void replace(size_t position, Value value) { inputs_[position] = value; }
  /// The tensor at `position`, which must hold floats, or exactly one element (given without axes).
  Value floats(size_t position = 0);
  Value single(size_t position);
  /// Every input, of which there is at least one.
  std::vector<Value> inputs();

  /// The elements of `x` as sizes, which may depend on data. Messages call them `what`.
  Shape sizes(Value x, std::string_view what);
  /// The same where none may be negative, which gives plainer formulas.
  Shape counts(Value x, std::string_view what);
  /// Values that decide the graph's structure. If only a run knows them, this node and all that depends on it is
  /// compiled then, once for each value.
  int64_t fixed(const Size& size, std::string_view what);
  Integers constants(Value x, std::string_view what);
  std::vector<double> numbers(Value x, std::string_view what);
  /// Each element of `x` as a size, where it is known without data. It may ask for their number.
  std::vector<std::optional<Size>> known_sizes(Value x, std::string_view what);
  /// The elements of `x`, if they happen to be known whatever the inputs hold.
  std::optional<Shape> sizes_if_known(Value x);
  std::optional<Scalar> scalar_if_known(Value x);
  std::optional<double> number_if_known(Value x);

  /// Whether the attribute is given.
  bool has(std::string_view name) const { return attributes_.contains(name); }
  /// The attribute, or `fallback`, without which it must be given.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  double real(std::string_view name, std::optional<double> fallback = std::nullopt);
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = std::nullopt);
  Integers integers(std::string_view name, std::optional<Integers> fallback = std::nullopt);
  std::vector<float> reals(std::string_view name);
  std::vector<std::string_view> texts(std::string_view name);
  Tensor tensor(std::string_view name);
  const GraphProto& subgraph(std::string_view name);
  /// Whether the tensor attribute holds strings, which `tensor` gives in the form of ir/strings.h.
  bool holds_strings(std::string_view name);
  /// Whether the integer attribute is other than 0.
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  /// The text attribute, which must be one of `choices` and is the first by default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// The list that was the attribute `name` before opset `since` and is the input at `position` from then on.
  std::optional<Integers> moved_integers(std::string_view name, int64_t since, size_t position);
  /// Accepts attributes that have no bearing on the result.
  void ignore(std::initializer_list<std::string_view> names);

  /// Adds the nodes of `body`, a subgraph of this node, applied to `arguments`, and gives its outputs.
  Results inline_graph(const GraphProto& body, const Results& arguments);

  /// The outputs of the standard's operator `name` for `inputs`. It sees `attributes`, and those of this node that
  /// `shared` names.
  Results apply_standard(std::string_view name, Results inputs, const std::vector<AttributeProto>& attributes = {},
                         std::initializer_list<std::string_view> shared = {});

  /// Throws an `Error` for an input or attribute that the operator did not ask for.
  void check_all_read() const;

 private:
  const AttributeProto* attribute(std::string_view name, AttributeProto::Kind kind, bool optional);

  Importer& importer_;
  const Scope& scope_;
  const NodeProto& node_;
  int64_t opset_;
  Results inputs_;
  Attributes attributes_;
  size_t inputs_read_ = 0;
  std::vector<std::string_view> attributes_read_;
};

}  // namespace tenon::onnx
