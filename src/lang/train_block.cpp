#include "lang/train_block.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

const Tensor* array_named(std::span<const NamedTensor> sample, std::string_view name) {
  const auto found = std::ranges::find(sample, name, &NamedTensor::name);
  return found == sample.end() ? nullptr : &found->tensor;
}

/// Whether the array is meant as `type`: it has its sizes, perhaps but for a last one of 1.
bool is_meant_as(const Tensor& array, Type type) {
  Extents extents = array.extents();
  if (extents.size() == type.rank() + 1 && extents.back() == 1) extents.pop_back();
  if (extents.size() + 1 == type.rank() && type.shape.back() == 1) type.shape.pop_back();
  if (extents.size() != type.rank()) return false;
  // Only an array that may be meant to broadcast gets a type of its own. Other sizes are the data's fault.
  for (size_t axis = 1; axis < extents.size(); ++axis) {
    if (extents[axis] == 1 && type.shape[axis] != 1) return false;
  }
  return true;
}

/// The type of a batch of `array`. It shares the named sizes that `first`, the graph's first input, has in `sample`.
Type batch_type(const Tensor& array, const NamedType& first, std::span<const NamedTensor> sample) {
  const DType dtype = array.dtype();
  Type type{is_float(dtype) ? DType::f32 : is_integer(dtype) ? DType::i64 : dtype, shape_of(array.extents())};
  const Tensor* leader = array_named(sample, first.name);
  for (int axis = 0; axis < std::min(type.rank(), first.type.rank()); ++axis) {
    const bool is_alike =
        leader != nullptr && axis < leader->extents().size() && leader->extents()[axis] == array.extents()[axis];
    if (axis == 0 || is_alike) type.shape[axis] = first.type.shape[axis];
  }
  return type;
}

Type type_of(const DataName& data, const NamedType& first, std::span<const NamedTensor> sample) {
  const Tensor* array = array_named(sample, data.name);
  if (data.type && (array == nullptr || is_meant_as(*array, *data.type))) return *data.type;
  if (array != nullptr) return batch_type(*array, first, sample);
  if (sample.empty())
    fail("the loss reads '{}' from the data, and only the data can tell its type (--data FILE)", data.name);
  fail("the data has no array '{}', which the loss reads; it has {}", data.name,
       join(sample, ", ", [](const NamedTensor& other) { return "'" + other.name + "'"; }));
}

}  // namespace

const Section* train_block(const Syntax& syntax, std::string_view graph) {
  const auto is_it = [&](const Section& section) {
    return section.keyword.text == "train" && section.graph.text == graph;
  };
  const auto found = std::ranges::find_if(syntax.sections, is_it);
  return found == syntax.sections.end() ? nullptr : &*found;
}

ExpressionId setting_of(const Section& section, std::string_view name) {
  const auto found = std::ranges::find_if(section.entries, [&](const Entry& entry) { return entry.key.text == name; });
  return found == section.entries.end() ? ExpressionId() : found->value;
}

std::string with_settings(const SourceFile& file, const Syntax& syntax, const std::string& graph,
                          const std::map<std::string, std::string>& settings) {
  std::string text(file.text());
  std::map<std::string, std::string> all = settings;
  for (const auto& [name, value] : settings) {
    const SourceFile alone("", "the option " + name, value);
    const std::vector<Token> tokens = tokenize(alone).list;
    const bool is_balanced =
        std::ranges::count_if(tokens, &Token::opens) == std::ranges::count_if(tokens, &Token::closes);
    if (value.empty() || !is_balanced || value.find_first_of("\r\n") != std::string::npos)
      fail("{} must be one expression, but is '{}'", name, value);
  }
  if (const Section* section = train_block(syntax, graph)) {
    for (const Entry& entry : section->entries) all.emplace(entry.key.text, syntax[entry.value].span.text());
    // The old block is blanked, so that every other line keeps its number.
    const size_t end = std::ranges::find_if(syntax.tokens.list, [&](const Token& token) {
                         return token.span.begin >= syntax[section->entries.back().value].span.end && token.is("}");
                       })->span.end;
    std::replace_if(&text[section->keyword.span.begin], &text[end], [](char letter) { return letter != '\n'; }, ' ');
  }
  text += fmt::format("\ntrain {} {{\n", graph);
  for (const auto& [name, value] : all)
    text += fmt::format("    {} = {}{}\n", name, value, settings.contains(name) ? "  # given as an option" : "");
  return text + "}\n";
}

std::vector<DataArray> data_arrays(std::span<const NamedType> inputs, std::span<const DataName> names,
                                   std::span<const NamedTensor> sample) {
  const auto has_batch = [](const NamedType& input) {
    const Atom* atom = input.type.rank() > 0 ? input.type.shape[0].atom() : nullptr;
    return atom != nullptr && atom->kind == Atom::Kind::symbol;
  };
  const auto first = std::ranges::find_if(inputs, has_batch);
  if (first == inputs.end()) fail("training needs an input whose first size is a name, as in f32[Batch, 64]");
  std::vector<DataArray> arrays;
  for (const auto& [name, type] : inputs) arrays.push_back({name, type});
  for (const DataName& data : names) arrays.push_back({std::string(data.name), type_of(data, *first, sample)});
  for (DataArray& array : arrays) array.has_rows = array.type.rank() > 0 && array.type.shape[0] == first->type.shape[0];
  return arrays;
}

void bound_classes(std::vector<DataArray>& arrays, std::span<const ClassUse> uses) {
  for (const ClassUse& use : uses) {
    Value ids = use.ids;
    while (ids.node().is_view() ? product(ids.shape()) == product(ids.operand().shape())
                                : ids.node().is(Function::cast) && is_integer(ids.operand().dtype()))
      ids = ids.operand();
    const std::optional<int64_t> classes = use.classes.constant();
    if (ids.node().op != Op::input || !classes) continue;
    const auto array = std::ranges::find(arrays, ids.graph->inputs()[ids.node().axis()].name, &DataArray::name);
    if (array == arrays.end() || (array->classes && array->classes <= classes)) continue;
    array->classes = classes;
    array->ignored = use.ignored;
  }
}

}  // namespace tenon::lang
