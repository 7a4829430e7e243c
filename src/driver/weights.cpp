#include "driver/weights.h"

#include <algorithm>

#include "driver/prepared_weights.h"
#include "driver/winograd_weights.h"
#include "ir/index_map.h"
#include "ops/linear.h"
#include "reference/interpreter.h"

namespace tenon {
namespace {

using Jobs = std::vector<std::function<void()>>;

constexpr int64_t kJobBytes = 2 << 20;
constexpr int64_t kWord = 4;
/// Through more, with reshapes between them, the formula for an offset may overflow.
constexpr int kMostTransposes = 2;

/// Matrices in a tensor, where an element's offset is the sum of those of its matrix, its row and its column.
struct Matrices {
  Tensor data;
  Extents matrices;
  Extents rows;
  Extents columns;
};

/// The values of `offset`, which is a function of the index `variable`, for the numbers below `count`.
Extents tabulate(const std::function<Size(const Size&)>& offset, int64_t count) {
  const Size variable = Size::index("variable", count);
  const int64_t first = offset(0).offset();
  const int64_t stride = offset(1).offset() - first;
  const bool even = offset(variable) == variable * stride + first;
  Extents table(count);
  for (int64_t number = 0; number < count; ++number)
    table[number] = (even ? first + number * stride : offset(number).offset());
  return table;
}

Tensor interpret_view(const Graph& graph, const Node& node) {
  return node.op == Op::constant ? node.tensor
                                 : interpret_node(node, std::vector{interpret_view(graph, graph.operand(node))});
}

int transposes_in(const Graph& graph, const Node& node) {
  return node.is_view() ? transposes_in(graph, graph.operand(node)) + (node.op == Op::transpose ? 1 : 0) : 0;
}

/// Describes a view of a constant where it lies, or computes it if its offsets are no such sum.
Matrices matrices_of(const Graph& graph, const Node& view) {
  const auto computed = [&] {
    return matrices_of(graph, {.op = Op::constant, .type = view.type, .tensor = interpret_view(graph, view)});
  };
  if (transposes_in(graph, view) > kMostTransposes) return computed();
  const Shape batch_shape(view.shape().begin(), view.shape().end() - 2);
  const Extents counts = evaluate({product(batch_shape), view.shape().end()[-2], view.shape().back()}, {});
  const Node* source = nullptr;
  const auto offset = [&](const Size& matrix, const Size& row, const Size& column) {
    Position position = unflatten(matrix, batch_shape);
    position.insert(position.end(), {row, column});
    for (source = &view; source->is_view(); source = &graph.operand(*source)) {
      position = source_position(*source, graph.operand(*source).shape(), position);
    }
    return flatten(position, source->shape());
  };
  const Size origin = offset(0, 0, 0);
  const auto of_matrix = [&](const Size& matrix) { return offset(matrix, 0, 0); };
  const auto of_row = [&](const Size& row) { return offset(0, row, 0) - origin; };
  const auto of_column = [&](const Size& column) { return offset(0, 0, column) - origin; };
  const Position any = {Size::index("matrix", counts[0]), Size::index("row", counts[1]),
                        Size::index("column", counts[2])};
  if (offset(any[0], any[1], any[2]) != of_matrix(any[0]) + of_row(any[1]) + of_column(any[2])) return computed();
  return {source->tensor, tabulate(of_matrix, counts[0]), tabulate(of_row, counts[1]), tabulate(of_column, counts[2])};
}

/// Some rows and columns of one matrix. The first column starts a panel.
struct Block {
  int64_t offset;
  std::span<const int64_t> rows;
  std::span<const int64_t> columns;
  int64_t panel_width;
};

/// Copies f32 elements, a whole row of a panel at a time where that is a run.
void copy_panel(const std::byte* matrix, std::span<const int64_t> rows, std::span<const int64_t> columns,
                int64_t panel_width, char* next) {
  const auto apart = [](int64_t left, int64_t right) { return right != left + 1; };
  const bool is_run = columns.size() == kPanelWidth && std::ranges::adjacent_find(columns, apart) == columns.end();
  for (const int64_t row : rows) {
    if (is_run) std::memcpy(next, matrix + (row + columns[0]) * kWord, kPanelWidth * kWord);
    for (size_t column = 0; !is_run && column < columns.size(); ++column)
      std::memcpy(next + column * kWord, matrix + (row + columns[column]) * kWord, kWord);
    next += panel_width * kWord;
  }
}

/// Converts the bits of each element, and puts it in its part of a word.
template <typename From, auto kConvert>
void convert_panel(const std::byte* matrix, std::span<const int64_t> rows, std::span<const int64_t> columns,
                   int64_t panel_width, char* panel) {
  constexpr int64_t kBytes = sizeof(kConvert(From{}));
  const int64_t* offsets = columns.data();
  const int64_t width = std::ssize(columns);
  for (int64_t row = 0; row < rows.size(); ++row) {
    char* words = panel + row * kBytes / kWord * panel_width * kWord + row * kBytes % kWord;
    const std::byte* elements = matrix + rows[row] * sizeof(From);
    for (int64_t column = 0; column < width; ++column) {
      From bits = 0;
      std::memcpy(&bits, elements + offsets[column] * sizeof bits, sizeof bits);
      const auto converted = kConvert(bits);
      std::memcpy(words + column * kWord, &converted, kBytes);
    }
  }
}

uint16_t f32_to_bf16(uint32_t bits) {
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return is_nan ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
uint32_t bf16_to_f32(uint16_t bits) { return static_cast<uint32_t>(bits) << 16; }
uint32_t f16_to_f32(uint16_t bits) { return Scalar::of(DType::f32, Scalar{DType::f16, bits}.to_double()).bits; }
uint16_t f16_to_bf16(uint16_t bits) { return f32_to_bf16(f16_to_f32(bits)); }
template <typename Bits>
Bits unchanged(Bits bits) {
  return bits;
}

auto panel_writer(DType from, DType to) {
  if (is_half(to) && from == to) return &convert_panel<uint16_t, unchanged<uint16_t>>;
  const bool narrow = to == DType::bf16;
  switch (from) {
    case DType::f32: return narrow ? convert_panel<uint32_t, f32_to_bf16> : copy_panel;
    case DType::f16: return narrow ? convert_panel<uint16_t, f16_to_bf16> : convert_panel<uint16_t, f16_to_f32>;
    case DType::bf16: return &convert_panel<uint16_t, bf16_to_f32>;
    default: return &convert_panel<uint8_t, unchanged<uint8_t>>;
  }
}

void pack_block(const Matrices& source, const Block& block, DType element, char* destination) {
  const int64_t bytes = size_of(source.data.dtype());
  const int64_t width = block.panel_width;
  const int64_t panel_bytes = ceil_div(std::ssize(source.rows), word_length(element)).offset() * width * kWord;
  const auto write = panel_writer(source.data.dtype(), element);
  for (int64_t first = 0; first < block.columns.size(); first += width, destination += panel_bytes) {
    write(source.data.data() + block.offset * bytes, block.rows,
          block.columns.subspan(first, std::min<int64_t>(width, std::ssize(block.columns) - first)), width,
          destination);
  }
  const auto [top, bottom] = std::ranges::minmax(block.rows);
  const auto [left, right] = std::ranges::minmax(block.columns);
  source.data.evict((block.offset + top + left) * bytes, (bottom - top + right - left + 1) * bytes);
}

/// Cuts the packing into blocks that each read one stretch of the source.
void add_pack(const Graph& graph, const Node& pack, char* destination, Jobs& jobs) {
  if (product(pack.shape()) == 0) return;
  if (const Node& filters = graph.operand(pack); filters.is(Composite::winograd_filter)) {
    for (int64_t panel = 0; panel * kPanelWidth < filters.shape().back().offset(); ++panel) {
      jobs.emplace_back([&, panel, destination] {
        pack_winograd_panel(graph.operand(filters).tensor, filters.integers[0], panel, pack.shape()[1].offset(),
                            destination);
      });
    }
    return;
  }
  const auto source = std::make_shared<const Matrices>(matrices_of(graph, graph.operand(pack)));
  const int64_t depth = std::ssize(source->rows);
  const int64_t width = std::ssize(source->columns);
  const DType element = pack.scalar.dtype;
  const int64_t words = pack.shape().end()[-2].offset();
  const int64_t panel_width = pack.shape().back().offset();
  const bool row_major = std::abs(source->rows.back()) > std::abs(source->columns.back());
  const int64_t rows = row_major ? (kJobBytes / kWord / width / 16 + 1) * 16 : depth;
  const int64_t columns = row_major ? width : (kJobBytes / kWord / depth / kPanelWidth + 1) * kPanelWidth;
  for (const int64_t offset : source->matrices) {
    for (int64_t row = 0; row < depth; row += rows) {
      for (int64_t column = 0; column < width; column += columns) {
        const Block block{offset, std::span(source->rows).subspan(row, std::min(rows, depth - row)),
                          std::span(source->columns).subspan(column, std::min(columns, width - column)), panel_width};
        char* target = destination + (column * words + row / word_length(element) * panel_width) * kWord;
        jobs.emplace_back([source, block, element, target] { pack_block(*source, block, element, target); });
      }
    }
    destination += pack.shape().end()[-3].offset() * panel_width * words * kWord;
  }
}

void add_weight(const Graph& graph, const Node& node, char* destination, Jobs& jobs, PreparedWeights& prepared) {
  if (node.is(Composite::prepare)) return prepared.add(graph, node, destination);
  if (node.is(Composite::pack)) return add_pack(graph, node, destination, jobs);
  for (const NodeId part : node.operands) {
    add_weight(graph, graph[part], destination, jobs, prepared);
    destination += bytes_of(graph[part]).offset();
  }
  for (int64_t offset = 0; offset < node.tensor.bytes(); offset += kJobBytes) {
    jobs.emplace_back([&tensor = node.tensor, destination, offset] {
      const int64_t length = std::min(kJobBytes, tensor.bytes() - offset);
      std::memcpy(destination + offset, tensor.data() + offset, length);
      tensor.evict(offset, length);
    });
  }
}

}  // namespace

Jobs weight_jobs(const MemoryPlan& memory, char* destination, const CompileOptions& options) {
  Jobs jobs;
  PreparedWeights prepared(options);
  for (const auto& [graph, node, offset] : memory.weights)
    add_weight(*graph, (*graph)[node], destination + offset, jobs, prepared);
  Jobs all = std::move(prepared).jobs();
  std::ranges::move(jobs, std::back_inserter(all));
  return all;
}

}  // namespace tenon
