#include "driver/prepared_weights.h"

#include <cstring>
#include <mutex>

#include "driver/model.h"
#include "ir/print.h"
#include "ops/strips.h"
#include "plan/memory.h"

namespace tenon {
namespace {

/// Does what `in_strips` defines, for units of `kBytes`.
template <int64_t kBytes>
void write_strips(const Tensor& matrix, char* destination) {
  const int64_t rows = matrix.extents()[0];
  const int64_t units = matrix.bytes() / rows / kBytes;
  for (int64_t first = 0; first < rows; first += kStripWidth) {
    const std::byte* strip = matrix.data() + first * units * kBytes;
    const int64_t height = std::min(kStripWidth, rows - first);
    for (int64_t unit = 0; unit < units; ++unit, destination += kStripWidth * kBytes) {
      for (int64_t row = 0; row < height; ++row)
        std::memcpy(destination + row * kBytes, strip + (row * units + unit) * kBytes, kBytes);
    }
  }
}

void write(const Tensor& value, int64_t unit, char* destination) {
  switch (unit * size_of(value.dtype())) {
    case 0: std::memcpy(destination, value.data(), value.bytes()); break;
    case 1: write_strips<1>(value, destination); break;
    case 2: write_strips<2>(value, destination); break;
    default: write_strips<4>(value, destination);
  }
}

}  // namespace

struct PreparedWeights::Code {
  std::once_flag compiled;
  std::optional<Model> model;
};

PreparedWeights::PreparedWeights(const CompileOptions& options)
    : options_{.threads = 1, .disabled_passes = {"specialize"}} {
  options_.no_cache = options.no_cache;
  if (options.backend == "reference") options_.backend = options.backend;
}

void PreparedWeights::add(const Graph& graph, const Node& node, char* destination) {
  std::shared_ptr<Code>& shared = codes_[print(*node.body, {.origins = false})];
  if (!shared) shared = std::make_shared<Code>();
  const auto job = [&graph, &node, destination, options = options_, code = shared]() mutable {
    std::call_once(code->compiled, [&] { code->model.emplace(*node.body, options); });
    std::vector<NamedTensor> feeds;
    for (const Input& input : node.body->inputs()) {
      const Node& operand = graph.operand(node, feeds.size());
      feeds.push_back({input.name, operand.op == Op::fill
                                       ? Tensor::filled(operand.scalar, evaluate(operand.shape(), {}))
                                       : operand.tensor});
    }
    const Tensor value = code->model->run(feeds)[0];
    code.reset();
    for (const auto& [name, tensor] : feeds) tensor.evict(0, tensor.bytes());
    write(value, node.integers[0], destination);
  };
  // A job that makes little, such as the scales of a matrix, still brings all of its constants into memory.
  Size bytes = bytes_of(node);
  for (const NodeId operand : node.operands) bytes = bytes + bytes_of(graph[operand]);
  jobs_.emplace(bytes.offset(), job);
}

std::vector<std::function<void()>> PreparedWeights::jobs() && {
  std::vector<std::function<void()>> jobs;
  for (auto& [bytes, job] : jobs_) jobs.push_back(std::move(job));
  return jobs;
}

}  // namespace tenon
