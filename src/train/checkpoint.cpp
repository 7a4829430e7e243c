#include "train/checkpoint.h"

#include <algorithm>
#include <cmath>

#include "formats/elements.h"
#include "formats/tensor_file.h"
#include "support/error.h"

namespace tenon::train {
namespace {

constexpr int64_t kVersion = 1;
constexpr const char* kVersionName = "train/version";
constexpr const char* kStepsName = "train/losses";             ///< f64[n, 2]: the loss and the rate.
constexpr const char* kEvaluationsName = "train/evaluations";  ///< f64[n, 3]: the step, the loss, the accuracy or NaN.
constexpr std::string_view kRecipePrefix = "recipe/";          ///< u8[n]: text.

const Tensor* find(const std::vector<NamedTensor>& tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? nullptr : &found->tensor;
}

const Tensor& table(const std::vector<NamedTensor>& tensors, const char* name, int64_t columns) {
  const Tensor* found = find(tensors, name);
  if (found == nullptr || found->dtype() != DType::f64 || found->extents().size() != 2 ||
      found->extents()[1] != columns)
    fail("it is damaged: '{}' must be f64[n, {}]", name, columns);
  return *found;
}

History read_history(const std::vector<NamedTensor>& tensors) {
  History history;
  const Tensor& steps = table(tensors, kStepsName, 2);
  for (int64_t at = 0; at < steps.count(); at += 2)
    history.steps.push_back({steps.at(at).to_double(), steps.at(at + 1).to_double()});
  const Tensor& evaluations = table(tensors, kEvaluationsName, 3);
  for (int64_t at = 0; at < evaluations.count(); at += 3) {
    const double accuracy = evaluations.at(at + 2).to_double();
    history.evaluations[Scalar::of(DType::i64, evaluations.at(at).to_double()).to_integer()] = {
        evaluations.at(at + 1).to_double(), std::isnan(accuracy) ? std::nullopt : std::optional(accuracy)};
  }
  return history;
}

Checkpoint read_checkpoint(std::vector<NamedTensor> tensors) {
  const Tensor* version = find(tensors, kVersionName);
  if (version == nullptr || version->dtype() != DType::i64 || version->count() != 1)
    fail("it is no checkpoint; to start from a file of weights, give it as 'weights'");
  if (version->at(0).to_integer() != kVersion)
    fail("it has version {}, and this Tenon reads version {}", version->at(0).to_integer(), kVersion);
  Checkpoint checkpoint{.history = read_history(tensors)};
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(kRecipePrefix)) checkpoint.recipe[name.substr(kRecipePrefix.size())] = bytes_of(tensor);
  }
  checkpoint.snapshot = snapshot_in(std::move(tensors));
  return checkpoint;
}

void save(const std::string& path, TensorFormat format, std::span<const NamedTensor> tensors) {
  OutputFile file(path);
  write_tensors(file, format, tensors);
  file.commit();
}

TensorFormat weights_format(const std::string& path) {
  const TensorFormat format = format_of_extension(path).value_or(TensorFormat::npy);
  if (format == TensorFormat::npy) fail("the name of a file of weights ends in .safetensors or .npz, unlike {}", path);
  return format;
}

}  // namespace

void save_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  std::vector<double> steps;
  for (const auto& [loss, rate] : checkpoint.history.steps) steps.insert(steps.end(), {loss, rate});
  std::vector<double> evaluations;
  for (const auto& [step, held] : checkpoint.history.evaluations)
    evaluations.insert(evaluations.end(), {static_cast<double>(step), held.loss, held.accuracy.value_or(NAN)});
  std::vector<NamedTensor> tensors = checkpoint.snapshot;
  tensors.push_back({kVersionName, Tensor::filled(Scalar::of_integer(DType::i64, kVersion))});
  tensors.push_back({kStepsName, Tensor::of(DType::f64, {std::ssize(steps) / 2, 2}, steps)});
  tensors.push_back({kEvaluationsName, Tensor::of(DType::f64, {std::ssize(evaluations) / 3, 3}, evaluations)});
  for (const auto& [name, text] : checkpoint.recipe)
    tensors.push_back({std::string(kRecipePrefix) + name, Tensor::borrow(DType::u8, {std::ssize(text)}, text.data())});
  save(path, TensorFormat::safetensors, tensors);
}

Checkpoint load_checkpoint(const std::string& path) {
  TensorFile file = read_tensor_file(path);
  try {
    return read_checkpoint(std::move(file.tensors));
  } catch (const Error& error) {
    fail("cannot resume from {}: {}", path, error.what());
  }
}

std::vector<NamedTensor> snapshot_in(std::vector<NamedTensor> tensors) {
  std::erase_if(tensors, [](const NamedTensor& tensor) {
    const std::string& name = tensor.name;
    return name == kVersionName || name == kStepsName || name == kEvaluationsName || name.starts_with(kRecipePrefix);
  });
  return tensors;
}

void check_weights_path(const std::string& path) {
  weights_format(path);
  check_writable(path);
}

void save_weights(const std::string& path, std::span<const NamedTensor> weights) {
  save(path, weights_format(path), weights);
}

}  // namespace tenon::train
