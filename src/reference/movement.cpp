// The primitives that move elements.
#include "ops/arithmetic.h"
#include "reference/primitives.h"
#include "support/error.h"

namespace tenon::reference {
namespace {

/// Where the elements of a block lie in a tensor.
struct Layout {
  int64_t offset = 0;
  Extents strides;
};

/// Calls `visit` with the offsets in two layouts of each element of a block, in row-major order.
template <typename Visit>
void walk(const Extents& extents, const Layout& first, const Layout& second, Visit visit) {
  if (byte_count(DType::u8, extents) == 0) return;
  Extents position(extents.size(), 0);
  int64_t in_first = first.offset;
  int64_t in_second = second.offset;
  while (true) {
    visit(in_first, in_second);
    size_t axis = extents.size();
    for (; axis > 0 && position[axis - 1] + 1 == extents[axis - 1]; --axis) {
      in_first -= position[axis - 1] * first.strides[axis - 1];
      in_second -= position[axis - 1] * second.strides[axis - 1];
      position[axis - 1] = 0;
    }
    if (axis == 0) return;
    ++position[axis - 1];
    in_first += first.strides[axis - 1];
    in_second += second.strides[axis - 1];
  }
}

Layout dense(const Extents& extents) { return {0, dense_strides(extents)}; }

void copy(const Extents& extents, const Tensor& source, const Layout& from, Tensor& target, const Layout& to) {
  const auto copy_as = [&]<typename Word>(Word) {
    walk(extents, from, to, [&](int64_t read, int64_t write) {
      std::memcpy(target.mutable_data() + write * sizeof(Word), source.data() + read * sizeof(Word), sizeof(Word));
    });
  };
  switch (size_of(source.dtype())) {
    case 1: return copy_as(uint8_t{});
    case 2: return copy_as(uint16_t{});
    case 4: return copy_as(uint32_t{});
    default: return copy_as(uint64_t{});
  }
}

/// Calls `visit` with each visited position of a gather or scatter and the offset in `data` that it names.
template <typename Visit>
void walk_indexed(const Node& node, const Tensor& data, std::span<const Tensor> indices, const Extents& extents,
                  Visit visit) {
  const Extents strides = dense_strides(data.extents());
  Layout followed{0, Extents(extents.size(), 0)};
  std::vector<size_t> indexed;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (node.integers[axis] == kIndexed) {
      indexed.push_back(axis);
    } else {
      followed.strides[node.integers[axis]] += strides[axis];
    }
  }
  walk(extents, dense(extents), followed, [&](int64_t position, int64_t offset) {
    for (size_t which = 0; which < indexed.size(); ++which) {
      const int64_t size = data.extents()[indexed[which]];
      const int64_t index = indices[which].at(position).to_integer();
      if (index < -size || index >= size) fail("index {} is out of range for an axis of size {}", index, size);
      offset += (index < 0 ? index + size : index) * strides[indexed[which]];
    }
    visit(position, offset);
  });
}

}  // namespace

Tensor iota(const Extents& extents, int axis) {
  Tensor result = Tensor::allocate(DType::i64, extents);
  Layout along{0, Extents(extents.size(), 0)};
  along.strides[axis] = 1;
  walk(extents, dense(extents), along,
       [&](int64_t position, int64_t index) { result.set(position, Scalar::of_integer(DType::i64, index)); });
  return result;
}

Tensor view(const Node& node, const Tensor& x, const Extents& extents, const Extents& starts) {
  const Extents strides = dense_strides(x.extents());
  Layout from{0, strides};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (node.op == Op::transpose) from.strides[axis] = strides[node.integers[axis]];
    if (node.op == Op::broadcast && x.extents()[axis] == 1) from.strides[axis] = 0;
    if (node.op == Op::slice) {
      from.offset += starts[axis] * strides[axis];
      from.strides[axis] *= extents[axis] > 1 ? node.integers[axis] : 0;
    }
  }
  if (node.op == Op::window) {
    from.strides[node.axis()] *= node.integers[1];
    from.strides.insert(from.strides.begin() + node.axis() + 1, strides[node.axis()] * node.integers[2]);
  }
  Tensor result = Tensor::allocate(x.dtype(), extents);
  copy(extents, x, from, result, dense(extents));
  return result;
}

Tensor pad(const Tensor& x, const Extents& extents, const Extents& before, Scalar value) {
  Tensor result = Tensor::filled(value, extents);
  Layout to = dense(extents);
  for (size_t axis = 0; axis < extents.size(); ++axis) to.offset += before[axis] * to.strides[axis];
  copy(x.extents(), x, dense(x.extents()), result, to);
  return result;
}

Tensor concat(std::span<const Tensor> parts, const Extents& extents, int axis) {
  Tensor result = Tensor::allocate(parts[0].dtype(), extents);
  Layout to = dense(extents);
  for (const Tensor& part : parts) {
    copy(part.extents(), part, dense(part.extents()), result, to);
    to.offset += part.extents()[axis] * to.strides[axis];
  }
  return result;
}

Tensor gather(const Node& node, std::span<const Tensor> operands, const Extents& extents) {
  Tensor result = Tensor::allocate(node.type.dtype, extents);
  walk_indexed(node, operands[0], operands.subspan(1), extents,
               [&](int64_t position, int64_t offset) { result.set(position, operands[0].at(offset)); });
  return result;
}

Tensor scatter(const Node& node, std::span<const Tensor> operands) {
  Tensor result = operands[0].clone();
  walk_indexed(node, result, operands.subspan(2), operands[1].extents(), [&](int64_t position, int64_t offset) {
    const Scalar both[] = {result.at(offset), operands[1].at(position)};
    result.set(offset, node.function == Function::select ? both[1] : compute(node.function, result.dtype(), both));
  });
  return result;
}

}  // namespace tenon::reference
