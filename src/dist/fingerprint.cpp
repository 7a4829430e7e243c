#include "dist/fingerprint.h"

#include <algorithm>

#include "ir/print.h"
#include "support/hash.h"
#include "support/text.h"

namespace tenon::dist {
namespace {

constexpr int64_t kStretch = 4 << 20;
constexpr int64_t kLargestWholeConstant = 256 << 10;
constexpr int64_t kSamples = 16;
constexpr int64_t kSampleBytes = 1024;

std::string key_of(const Tensor& tensor, int64_t offset, int64_t length) {
  return content_key({reinterpret_cast<const char*>(tensor.data()) + offset, static_cast<size_t>(length)});
}

std::string key_of_all(const Tensor& tensor) {
  std::string keys;
  for (int64_t offset = 0; offset < tensor.bytes(); offset += kStretch) {
    const int64_t length = std::min(kStretch, tensor.bytes() - offset);
    keys += key_of(tensor, offset, length);
    tensor.evict(offset, length);
  }
  return keys;
}

std::string key_of_samples(const Tensor& tensor) {
  std::string keys;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    keys += key_of(tensor, (tensor.bytes() - kSampleBytes) / (kSamples - 1) * sample, kSampleBytes);
    // The system maps the pages around those that are read, too.
    tensor.evict(0, tensor.bytes());
  }
  return keys;
}

}  // namespace

std::string fingerprint(std::span<const NamedTensor> tensors) {
  std::vector<std::string> texts;
  for (const auto& [name, tensor] : tensors)
    texts.push_back(content_key(name + describe(tensor.dtype(), tensor.extents()) + key_of_all(tensor)));
  std::ranges::sort(texts);
  return content_key(join(texts, ""));
}

std::string fingerprint(const Graph& graph) {
  std::string text = graph.precision + " " + graph.quantize;
  for (const Output& output : graph.outputs()) text += output.name + std::to_string(output.node.index);
  for (NodeId id{0}; id.index < graph.size(); ++id.index) {
    const Node& node = graph[id];
    // A block's text names the files that it came from, which may lie elsewhere on another machine.
    text += node.control
                ? name_of(node) + join(node.control->blocks, "", [](const Graph& block) { return fingerprint(block); })
                : print_node(graph, id);
    text += node.tensor.bytes() > kLargestWholeConstant ? key_of_samples(node.tensor) : key_of_all(node.tensor);
  }
  return content_key(text);
}

}  // namespace tenon::dist
