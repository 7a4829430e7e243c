#include "ops/einsum.h"

#include <algorithm>
#include <map>
#include <string>

#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon {
namespace {

/// One character for each axis: a letter or, for those that "..." stands for, its distance from the last of them
/// plus 1.
using Labels = std::string;
static_assert(kMaxRank < 'A');

struct Labelled {
  Value value;
  Labels labels;

  const Size& size(char label) const { return value.size(labels.find(label)); }
};

bool contains(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// The labels in `term`, where "..." stands for `unnamed` axes.
Labels parse_term(std::string_view term, int unnamed) {
  Labels labels;
  const size_t dots = term.find("...");
  for (size_t position = 0; position < term.size(); ++position) {
    const char letter = term[position];
    if (position == dots) {
      for (int axis = unnamed; axis > 0; --axis) labels += static_cast<char>(axis);
      position += 2;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels += letter;
    } else {
      fail("the einsum term '{}' may hold only letters and one '...'", term);
    }
  }
  return labels;
}

/// `x` with each label once, on the diagonal of the axes that share it.
Labelled take_diagonals(Labelled x) {
  for (size_t axis = x.labels.size(); axis-- > 0;) {
    const size_t first = x.labels.find(x.labels[axis]);
    if (first == axis) continue;
    const Size size = x.value.size(first);
    const Value square = with_size(x.value, axis, size, "axes with one label have the sizes {0} and {1}");
    const Value rows = merge_axes(move_axis(square, axis, first + 1), first, first + 2);
    // With one row more of one element more, the diagonal is the first column.
    Shape after(rows.rank(), 0);
    after[first] = size;
    Shape shape = rows.shape();
    shape[first] = size + 1;
    shape.insert(shape.begin() + first, size);
    const Value skewed = reshape(pad(rows, Shape(rows.rank(), 0), after, Scalar::of(rows.dtype(), 0)), shape);
    x.value = squeeze(slice(skewed, first + 1, {0, 1}), first + 1);
    x.labels.erase(axis, 1);
  }
  return x;
}

/// `x` summed over the labels that are not among `wanted`.
Labelled keep_only(const Labelled& x, const Labels& wanted) {
  Along along{{}};
  Labels kept;
  for (size_t axis = 0; axis < x.labels.size(); ++axis) {
    if (contains(wanted, x.labels[axis])) {
      kept += x.labels[axis];
    } else {
      along.axes.push_back(axis);
    }
  }
  return {sum(x.value, along), kept};
}

Value arranged(const Labelled& x, const Labels& order) {
  std::vector<int64_t> axes;
  for (const char label : order) axes.push_back(x.labels.find(label));
  return permute(x.value, std::move(axes));
}

/// `x` as [batch..., first, second], with each of the last two groups of labels merged into one axis.
Value as_matrices(const Labelled& x, const Labels& batch, const Labels& first, const Labels& second) {
  const Value ordered = arranged(x, batch + first + second);
  const int middle = batch.size() + first.size();
  return merge_axes(merge_axes(ordered, middle, ordered.rank()), batch.size(), middle);
}

void stretch(Labelled& x, char label, const Size& size) {
  Shape shape = x.value.shape();
  shape[x.labels.find(label)] = size;
  x.value = broadcast_to(x.value, shape);
}

/// The product of `a` and `b`, summed over the labels that are not among `wanted`.
Labelled multiply(Labelled a, Labelled b, const Labels& wanted) {
  a = keep_only(a, wanted + b.labels);
  b = keep_only(b, wanted + a.labels);
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const char label : a.labels)
    (!contains(b.labels, label) ? rows : contains(wanted, label) ? batch : inner) += label;
  for (const char label : b.labels) {
    if (!contains(a.labels, label)) columns += label;
  }
  for (const char label : inner) {
    const Size size = broadcast_shapes(*a.value.graph, {a.size(label)}, {b.size(label)})[0];
    stretch(a, label, size);
    stretch(b, label, size);
  }
  const Value left = as_matrices(a, batch, rows, inner);
  const Value right = as_matrices(b, batch, inner, columns);
  const Value product = inner.empty() ? left * right : matmul(left, right);
  Shape shape(product.shape().begin(), product.shape().end() - 2);
  for (const char label : rows) shape.push_back(a.size(label));
  for (const char label : columns) shape.push_back(b.size(label));
  return {reshape(product, std::move(shape)), batch + rows + columns};
}

std::vector<Labelled> label_operands(std::string_view terms, const std::vector<Value>& operands) {
  const size_t count = std::ranges::count(terms, ',') + 1;
  if (count != operands.size()) fail("the einsum has {} terms, but {} operands", count, operands.size());
  std::vector<Labelled> labelled;
  for (const Value& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Labels labels = parse_term(term, operand.rank() - std::ssize(parse_term(term, 0)));
    if (labels.size() != operand.rank()) fail("the einsum term '{}' does not fit {}", term, to_string(operand.type()));
    labelled.push_back({widen(operand), labels});
  }
  return labelled;
}

/// The result's labels: those of `term` or, without one, the unnamed axes and then the letters that occur once.
Labels result_labels(std::optional<std::string_view> term, const std::vector<Labelled>& operands) {
  std::map<char, int> counts;
  for (const Labelled& operand : operands) {
    for (const char label : operand.labels) ++counts[label];
  }
  const int unnamed = std::ranges::count_if(counts, [](const auto& entry) { return entry.first <= kMaxRank; });
  Labels labels = parse_term(term.value_or("..."), unnamed);
  for (const auto& [label, count] : counts) {
    if (!term && label > kMaxRank && count == 1) labels += label;
  }
  for (const char label : labels) {
    if (counts.contains(label) && std::ranges::count(labels, label) == 1) continue;
    fail("the einsum's result must name '{}' once, and an operand must have it", label);
  }
  return labels;
}

}  // namespace

Value einsum(std::string_view equation, const std::vector<Value>& operands) {
  std::string packed(equation);
  std::erase(packed, ' ');
  const std::string_view text = packed;
  const size_t arrow = text.find("->");
  const std::vector<Labelled> labelled = label_operands(text.substr(0, arrow), operands);
  const Labels result =
      result_labels(arrow == text.npos ? std::nullopt : std::optional(text.substr(arrow + 2)), labelled);

  std::map<char, size_t> last_use;
  for (size_t position = 0; position < labelled.size(); ++position) {
    for (const char label : labelled[position].labels) last_use[label] = position;
  }
  Labelled total = take_diagonals(labelled[0]);
  for (size_t position = 1; position < labelled.size(); ++position) {
    Labels wanted = result;
    for (const auto& [label, last] : last_use) {
      if (last > position) wanted += label;
    }
    total = multiply(total, take_diagonals(labelled[position]), wanted);
  }
  return cast(arranged(keep_only(total, result), result), operands[0].dtype());
}

}  // namespace tenon
