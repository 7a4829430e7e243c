#include "ops/indexing.h"

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

/// The elements of a tensor that a gather reads or a scatter writes, in the primitives' own terms.
struct Access {
  Shape shape;
  std::vector<int64_t> sources;
  std::vector<Value> indices;
};

Value as_indices(Value indices) {
  if (!is_integer(indices.dtype())) fail("indices must be integers, but these are {}", to_string(indices.type()));
  // A huge u64 must stay out of range, and not wrap round to count from the end.
  if (indices.dtype() == DType::u64) indices = minimum(indices, 0x1p62);
  return cast(indices, DType::i64);
}

/// `indices` with its axes from `first` on in `shape`, repeated along the others.
Value spread(Value indices, size_t first, const Shape& shape) {
  Shape placed(shape.size(), 1);
  std::ranges::copy(indices.shape(), placed.begin() + first);
  return broadcast_to(reshape(indices, placed), shape);
}

Access along_axis(Value data, Value indices, int64_t axis) {
  if (indices.rank() != data.rank()) {
    fail("indices {} must have as many axes as the data {}", to_string(indices.type()), to_string(data.type()));
  }
  axis = resolve_axis(axis, data.rank());
  Access access{indices.shape(), {}, {as_indices(indices)}};
  for (int other = 0; other < data.rank(); ++other) {
    access.sources.push_back(other == axis ? kIndexed : other);
    if (other == axis) continue;
    data.graph->require({indices.size(other), Relation::at_most, data.size(other),
                         "the indices have {0} positions along an axis where the data has only {1}"});
  }
  return access;
}

Access at_coordinates(Value data, Value indices, int batch_axes) {
  const std::optional<int64_t> depth = indices.size(-1).constant();
  if (!depth || batch_axes < 0 || batch_axes >= indices.rank() || *depth > data.rank() - batch_axes) {
    fail("{} does not hold coordinates into {}", to_string(indices.type()), to_string(data.type()));
  }
  Access access{{indices.shape().begin(), indices.shape().end() - 1}};
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis < batch_axes) {
      data.graph->require({indices.size(axis), Relation::equal, data.size(axis),
                           "the indices have a batch of {0}, but the data has {1}"});
      access.sources.push_back(axis);
    } else if (axis < batch_axes + *depth) {
      access.sources.push_back(kIndexed);
    } else {
      access.sources.push_back(std::ssize(access.shape));
      access.shape.push_back(data.size(axis));
    }
  }
  for (int64_t coordinate = 0; coordinate < *depth; ++coordinate) {
    access.indices.push_back(spread(squeeze(slice(as_indices(indices), -1, {coordinate, 1}), -1), 0, access.shape));
  }
  return access;
}

Value gather(Value data, Access access) {
  access.indices.insert(access.indices.begin(), data);
  return emit({.op = Op::gather, .type = {data.dtype(), access.shape}, .integers = access.sources}, access.indices);
}

Value scatter(Value data, Value updates, Access access, Function combine) {
  const std::string refusal =
      "the updates must be " + to_string(Type{data.dtype(), access.shape}) + ", but are " + to_string(updates.type());
  if (updates.dtype() != data.dtype() || updates.rank() != access.shape.size()) throw Error(refusal);
  for (int axis = 0; axis < updates.rank(); ++axis) {
    updates = with_size(updates, axis, access.shape[axis], refusal + ": {0} is not {1}");
  }
  if (!accepts(combine, data.dtype())) {
    if (!is_half(data.dtype())) fail("{} is not defined for {}", traits(combine).name, name_of(data.dtype()));
    return cast(scatter(widen(data), widen(updates), std::move(access), combine), data.dtype());
  }
  access.indices.insert(access.indices.begin(), {data, updates});
  return emit({.op = Op::scatter, .type = data.type(), .function = combine, .integers = access.sources},
              access.indices);
}

}  // namespace

Value take(Value data, Value indices, int64_t axis) {
  axis = resolve_axis(axis, data.rank());
  Access access;
  for (int other = 0; other < data.rank(); ++other) {
    access.sources.push_back(other == axis ? kIndexed : std::ssize(access.shape));
    const Shape& added = other == axis ? indices.shape() : Shape{data.size(other)};
    access.shape.insert(access.shape.end(), added.begin(), added.end());
  }
  access.indices = {spread(as_indices(indices), axis, access.shape)};
  return gather(data, std::move(access));
}

Value take_along(Value data, Value indices, int64_t axis) { return gather(data, along_axis(data, indices, axis)); }

Value take_coordinates(Value data, Value indices, int batch_axes) {
  return gather(data, at_coordinates(data, indices, batch_axes));
}

Value put_along(Value data, Value indices, Value updates, int64_t axis, Function combine) {
  return scatter(data, updates, along_axis(data, indices, axis), combine);
}

Value put_coordinates(Value data, Value indices, Value updates, Function combine) {
  return scatter(data, updates, at_coordinates(data, indices, 0), combine);
}

Value checked(Value x, Value condition, std::string message) {
  if (condition.dtype() != DType::boolean) fail("a condition must be bool, but is {}", to_string(condition.type()));
  return emit({.op = Op::check, .type = x.type(), .message = std::move(message)},
              {x, broadcast_to(condition, x.shape())});
}

}  // namespace tenon
