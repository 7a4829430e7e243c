#include "cli/inputs.h"

#include <algorithm>

#include "cli/console.h"
#include "cli/file_argument.h"
#include "driver/feeds.h"
#include "formats/tensor_file.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

/// Gathers the arrays that files give for a model's inputs.
class FeedReader {
 public:
  explicit FeedReader(std::span<const Port> ports) : ports_(ports) {}

  void read(const std::string& text) {
    const auto [port, path] = split_file_argument(text, ports_, "input");
    const TensorFile file = read_tensor_file(path);
    if (port != nullptr) return add(*port, array_for(*port, file, path), path);
    if (file.format == TensorFormat::npy) return add(only_input(path), file.tensors[0].tensor, path);

    std::vector<std::string> strangers;
    for (const auto& [name, tensor] : file.tensors) {
      const auto match = std::ranges::find(ports_, name, &Port::name);
      if (match == ports_.end()) {
        strangers.push_back(name);
      } else {
        add(*match, tensor, path);
      }
    }
    if (strangers.empty()) return;
    unused_.push_back(fmt::format("{} holds {}, which the model does not take", path, quoted_list(strangers)));
  }

  /// The feeds, or an `Error` if one is missing. A bundle may hold more, such as labels.
  std::vector<NamedTensor> finish() && {
    std::vector<std::string> problems;
    for (const Port& port : ports_) {
      if (!port.has_default && !port.is_optional && !has(port))
        problems.push_back(fmt::format("'{}' ({})", port.name, to_string(port.type)));
    }
    if (!problems.empty()) {
      fail("missing input{} {}{}{}", problems.size() == 1 ? "" : "s", join(problems, ", "), unused_.empty() ? "" : "; ",
           join(unused_, "; "));
    }
    for (const std::string& remark : unused_) note("note: " + remark);
    return std::move(feeds_);
  }

 private:
  bool has(const Port& port) const { return std::ranges::count(feeds_, port.name, &NamedTensor::name) > 0; }

  void add(const Port& port, const Tensor& tensor, const std::string& path) {
    if (has(port)) misuse("input '{}' is given twice, the second time by {}", port.name, path);
    try {
      feeds_.push_back({port.name, convert_feed(port, tensor)});
    } catch (const Error& error) {
      fail("{}: {}", path, error.what());
    }
  }

  const Port& only_input(const std::string& path) const {
    if (ports_.size() == 1) return ports_[0];
    if (std::ranges::count(ports_, false, &Port::has_default) == 1) {
      return *std::ranges::find(ports_, false, &Port::has_default);
    }
    if (ports_.empty()) fail("the model takes no input, but {} was given", path);
    misuse("say which input {0} is for, as in -i NAME={0}; the model has {1}", path, quoted_list(names_of(ports_)));
  }

  static const Tensor& array_for(const Port& port, const TensorFile& file, const std::string& path) {
    if (file.tensors.size() == 1) return file.tensors[0].tensor;
    std::vector<std::string> names;
    for (const auto& [name, tensor] : file.tensors) {
      if (name == port.name) return tensor;
      names.push_back(name);
    }
    fail("{} has no array named '{}'; it has {}", path, port.name, quoted_list(names));
  }

  std::span<const Port> ports_;
  std::vector<NamedTensor> feeds_;
  std::vector<std::string> unused_;
};

void check_sizes(std::span<const Port> ports, const NamedTensor& feed, const SymbolValues& dims) {
  for (const auto& [name, size] : sizes_in_feeds(ports, {&feed, 1})) {
    const auto wanted = dims.find(name);
    if (wanted == dims.end() || wanted->second == size) continue;
    fail("--dim sets {} to {}, but it is {} in input '{}', which is {}", name, wanted->second, size, feed.name,
         describe(feed.tensor.dtype(), feed.tensor.extents()));
  }
}

void announce_random(std::span<const Port> ports, std::span<const NamedTensor> feeds, uint64_t seed) {
  if (feeds.empty()) return;
  const std::string sizes = join(sizes_in_feeds(ports, feeds), "", [](const auto& size) {
    const bool plain = size.first.find_first_of(" *?()[]") == std::string::npos;
    return fmt::format(" --dim {0}{1}={2}{0}", plain ? "" : "'", size.first, size.second);
  });
  note(fmt::format("note: no -i was given, so the inputs are random (--seed {}{})", seed, sizes));
}

}  // namespace

void InputArguments::declare(Parser& parser) {
  parser.add({"-i,--input", "[NAME=]FILE", "An input from an npy file, or all of an npz or safetensors bundle"}, files);
}

std::vector<NamedTensor> InputArguments::feeds(const Blueprint& blueprint, const ModelArguments& model) const {
  const std::vector<Port>& ports = blueprint.inputs;
  if (files.empty()) {
    const Progress progress("making inputs");
    std::vector<NamedTensor> feeds = random_feeds(blueprint, {model.program.seed, model.dims});
    announce_random(ports, feeds, model.program.seed);
    return feeds;
  }
  std::vector<NamedTensor> feeds = read(ports);
  for (const NamedTensor& feed : feeds) check_sizes(ports, feed, model.dims);
  return feeds;
}

std::vector<NamedTensor> InputArguments::read(std::span<const Port> ports) const {
  const Progress progress("reading inputs");
  FeedReader reader(ports);
  for (const std::string& file : files) reader.read(file);
  return std::move(reader).finish();
}

}  // namespace tenon::cli
