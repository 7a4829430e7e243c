#include "cli/outputs.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>

#include "cli/console.h"
#include "cli/file_argument.h"
#include "cli/model_arguments.h"
#include "ir/complex.h"
#include "support/error.h"

namespace tenon::cli {
namespace {

constexpr int64_t kValuesShown = 8;

Destination destination_of(const std::string& text, std::span<const Port> ports) {
  const auto [port, path] = split_file_argument(text, ports, "output");
  const std::optional<TensorFormat> format = format_of_extension(path);
  if (path == "-") misuse("-o takes a file; write /dev/stdout for standard output");
  if (port != nullptr) return {path, format.value_or(TensorFormat::npy), {static_cast<size_t>(port - ports.data())}};
  if (!format) misuse("cannot tell the format of {}; end it in .npy, .npz or .safetensors", path);
  if (format == TensorFormat::npy && ports.size() != 1) {
    misuse("say which output goes to {0}, as in -o NAME={0}, or write all to an .npz file; the model has {1}", path,
           quoted_list(names_of(ports)));
  }
  Destination destination{path, *format};
  for (size_t position = 0; position < ports.size(); ++position) destination.outputs.push_back(position);
  return destination;
}

bool is_same_file(const std::string& left, const std::string& right) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  return !fs::is_other(left, ignored) &&
         fs::weakly_canonical(fs::absolute(left), ignored) == fs::weakly_canonical(fs::absolute(right), ignored);
}

std::string brief(Scalar value) {
  return is_float(value.dtype) ? fmt::format("{:.6g}", value.to_double()) : to_string(value);
}

Tensor magnitudes(const Tensor& tensor) {
  const Tensor pairs = as_pairs(tensor);
  Tensor result = Tensor::allocate(DType::f64, tensor.extents());
  for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
    const double magnitude = std::hypot(pairs.at(2 * position).to_double(), pairs.at(2 * position + 1).to_double());
    result.set(position, Scalar::of(DType::f64, magnitude));
  }
  return result;
}

std::string statistics(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) return "magnitudes: " + statistics(magnitudes(tensor));
  Scalar least = Scalar::highest(tensor.dtype());
  Scalar greatest = Scalar::lowest(tensor.dtype());
  long double sum = 0;
  int64_t numbers = 0;
  for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
    const Scalar element = tensor.at(position);
    const double value = element.to_double();
    if (std::isnan(value)) continue;
    if (value <= least.to_double()) least = element;
    if (value >= greatest.to_double()) greatest = element;
    sum += value;
    ++numbers;
  }
  if (numbers == 0) return "all NaN";
  return fmt::format("min {}, max {}, mean {:.6g}{}", brief(least), brief(greatest), static_cast<double>(sum / numbers),
                     numbers < tensor.count() ? fmt::format(", {} NaN", tensor.count() - numbers) : "");
}

}  // namespace

std::vector<Destination> destinations_of(const std::vector<std::string>& arguments, std::span<const Port> ports,
                                         const std::string& source) {
  std::vector<Destination> destinations;
  for (const std::string& text : arguments) {
    const Destination added = destination_of(text, ports);
    check_destination(added.path, source);
    const auto earlier = std::ranges::find_if(
        destinations, [&](const Destination& other) { return is_same_file(other.path, added.path); });
    if (earlier == destinations.end()) {
      destinations.push_back(added);
      continue;
    }
    for (const size_t output : added.outputs) {
      if (std::ranges::count(earlier->outputs, output) > 0) continue;
      if (earlier->format == TensorFormat::npy) misuse("{} can hold only one output; use an .npz file", added.path);
      earlier->outputs.push_back(output);
    }
  }
  return destinations;
}

void write_outputs(std::span<const Destination> destinations, std::span<const NamedTensor> outputs) {
  const Progress progress("writing");
  std::deque<OutputFile> files;
  for (const Destination& destination : destinations) {
    std::vector<NamedTensor> chosen;
    for (const size_t position : destination.outputs) chosen.push_back(outputs[position]);
    write_tensors(files.emplace_back(destination.path), destination.format, chosen);
  }
  for (OutputFile& file : files) file.commit();
}

std::string summarise(std::span<const NamedTensor> outputs) {
  std::string text;
  for (const auto& [name, tensor] : outputs) {
    text += fmt::format("{}: {}\n", name, describe(tensor.dtype(), tensor.extents()));
    if (tensor.count() == 0) continue;
    text += "  ";
    for (int64_t position = 0; position < std::min(tensor.count(), kValuesShown); ++position) {
      text += (position == 0 ? "" : " ") + show_element(tensor, position, brief);
    }
    text += tensor.count() > kValuesShown ? fmt::format(" ...\n  {}\n", statistics(tensor)) : "\n";
  }
  return text;
}

}  // namespace tenon::cli
