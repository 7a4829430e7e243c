#include "ir/index_map.h"

#include <gtest/gtest.h>

#include "common/random.h"
#include "ir/variables.h"
#include "support/error.h"

namespace tenon::test {
namespace {

/// An index variable for each axis.
Position any_position(const Shape& shape) {
  Position position;
  for (const Size& size : shape) position.push_back(Size::index(fmt::format("i{}", position.size()), size));
  return position;
}

Extents values_of(const std::vector<Size>& sizes, const SymbolValues& values) {
  Extents result;
  for (const Size& size : sizes) result.push_back(value_of(size, values));
  return result;
}

Extents coordinates_of(int64_t offset, const Extents& extents) {
  Extents coordinates(extents.size());
  for (size_t axis = extents.size(); axis-- > 0; offset /= extents[axis]) coordinates[axis] = offset % extents[axis];
  return coordinates;
}

int64_t offset_of(const Extents& coordinates, const Extents& extents) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) offset = offset * extents[axis] + coordinates[axis];
  return offset;
}

/// A shape whose sizes are products of all the factors, with some axes of size 1.
Shape group(std::vector<Size> factors, Random& random) {
  if (random.one_in(2)) random.shuffle(factors);
  Shape shape;
  for (const Size& factor : factors) {
    if (random.one_in(5)) shape.emplace_back(1);
    if (shape.empty() || random.one_in(2)) shape.emplace_back(1);
    shape.back() = shape.back() * factor;
  }
  if (random.one_in(5)) shape.emplace_back(1);
  return shape;
}

TEST(IndexMap, ChainsOfReshapesAndTransposesFindTheRightElement) {
  const Size n = Size::symbol("N");
  const Size m = Size::symbol("M");
  for (const int64_t seed : seeds(1000)) {
    Random random(seed);
    std::vector<Size> factors(random.below(5));
    for (Size& factor : factors) factor = random.pick<Size>({2, 2, 3, 4, n, m, n + 1, floor_div(m + 1, 2)});
    SymbolValues values = {{"N", random.between(1, 4)}, {"M", random.between(1, 5)}};

    // Each step goes from a result to its operand.
    Shape shape = group(factors, random);
    Position position = any_position(shape);
    const int64_t offset = random.below(value_of(product(shape), values));
    Extents wanted = coordinates_of(offset, values_of(shape, values));
    for (size_t axis = 0; axis < shape.size(); ++axis) values[fmt::format("i{}", axis)] = wanted[axis];
    for (int step = 0; step < 3; ++step) {
      const Shape source = group(factors, random);
      SCOPED_TRACE(
          fmt::format("seed {}: {} in {} to {}", seed, to_string(position), to_string(shape), to_string(source)));
      position = reshape_position(position, shape, source);
      wanted = coordinates_of(offset_of(wanted, values_of(shape, values)), values_of(source, values));
      ASSERT_EQ(values_of(position, values), wanted) << to_string(position);
      shape = source;
      if (shape.empty()) continue;
      const int64_t axis = random.below(shape.size());
      std::swap(shape[0], shape[axis]);
      std::swap(position[0], position[axis]);
      std::swap(wanted[0], wanted[axis]);
    }
  }
}

TEST(IndexMap, ReshapesThatCancelLeavePlainStrides) {
  const Size batch = Size::symbol("B");
  const Size length = Size::symbol("S");
  const std::vector<std::vector<Shape>> chains = {
      {{batch, length, 384}, {batch * length, 384}, {batch, length, 12, 32}},
      {{batch * length, 384}, {batch, length, 384}},
      {{batch, length, 384}, {batch, length, 12, 32}, {batch * length, 384}},
      {{batch, 12, length, length}, {batch * 12, length, length}, {batch, 12, length * length}},
      {{batch, length + 1, 64}, {batch * (length + 1), 64}, {batch, length + 1, 8, 8}},
      {{batch, 196, 768}, {batch, 14, 14, 768}, {batch, 14, 14 * 768}},
      {{6, 4}, {4, 6}, {2, 1, 3, 4}},
  };
  for (const std::vector<Shape>& chain : chains) {
    const Position start = any_position(chain[0]);
    Position position = start;
    for (size_t step = 1; step < chain.size(); ++step) {
      position = reshape_position(position, chain[step - 1], chain[step]);
    }
    EXPECT_EQ(flatten(position, chain.back()), flatten(start, chain[0])) << to_string(chain[0]);
    EXPECT_EQ(reshape_position(position, chain.back(), chain[0]), start) << to_string(chain[0]);
  }
}

TEST(IndexMap, SplitHeadsAreReadWithoutDivision) {
  const Size batch = Size::symbol("B");
  const Size length = Size::symbol("S");
  const Position merged = any_position({batch, 12, length, 32});
  const Position flat = {merged[0] * 12 + merged[1], merged[2], merged[3]};
  const Position heads = reshape_position(flat, {batch * 12, length, 32}, {batch, 12, length, 32});
  EXPECT_EQ(heads, merged);
  const Node swap{.op = Op::transpose, .type = {DType::f32, {batch, 12, length, 32}}, .integers = {0, 2, 1, 3}};
  const Position rows = source_position(swap, {batch, length, 12, 32}, heads);
  EXPECT_EQ(reshape_position(rows, {batch, length, 12, 32}, {batch * length, 384}),
            (Position{merged[0] * length + merged[2], merged[1] * 32 + merged[3]}));
}

TEST(IndexMap, ReshapesOfEmptyTensorsHaveAPosition) {
  EXPECT_EQ(reshape_position(any_position({0, 3}), {0, 3}, {5, 0, 2}).size(), 3);
  EXPECT_EQ(reshape_position(any_position({2, 0}), {2, 0}, {0}).size(), 1);
}

TEST(IndexMap, ViewsMapAxisByAxis) {
  const Size n = Size::symbol("N");
  const Position at = {Size::index("i", 4), Size::index("j", 3)};
  const Type type{DType::f32, {4, 3}};
  EXPECT_EQ(source_position({.op = Op::slice, .type = type, .integers = {2, -1}, .sizes = {1, n}}, {9, n + 1}, at),
            (Position{2 * at[0] + 1, n - at[1]}));
  EXPECT_EQ(source_position({.op = Op::window, .type = type, .integers = {0, 2, 3}}, {13}, at),
            (Position{2 * at[0] + 3 * at[1]}));
  EXPECT_EQ(source_position({.op = Op::broadcast, .type = type}, {1, 3}, at), (Position{0, at[1]}));
  const Position stretched = source_position({.op = Op::broadcast, .type = type}, {n, 3}, at);
  EXPECT_EQ(values_of(stretched, {{"N", 1}, {"i", 3}, {"j", 2}}), (Extents{0, 2}));
  EXPECT_EQ(values_of(stretched, {{"N", 4}, {"i", 3}, {"j", 2}}), (Extents{3, 2}));
}

}  // namespace
}  // namespace tenon::test
