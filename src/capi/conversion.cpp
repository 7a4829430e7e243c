#include "capi/conversion.h"

#include <utility>

#include "support/error.h"

namespace tenon::capi {
namespace {

Tensor borrow(const tenon_tensor& input) {
  const DType dtype = checked_dtype(input);
  Tensor tensor = Tensor::borrow(dtype, {input.shape, input.shape + input.rank}, input.data);
  if (input.data == nullptr && tensor.bytes() > 0) fail("its data is null");
  return tensor;
}

}  // namespace

Signature::Signature(std::string name, const Model& model)
    : name_(std::move(name)),
      inputs_(convert(model.inputs(), "input")),
      outputs_(convert(model.outputs(), "output")),
      signature_{name_.c_str(), static_cast<int32_t>(inputs_.size()), inputs_.data(),
                 static_cast<int32_t>(outputs_.size()), outputs_.data()} {}

std::vector<tenon_port> Signature::convert(std::span<const Port> ports, const char* role) {
  std::vector<tenon_port> converted;
  for (const Port& port : ports) {
    if (port.is_sequence || port.is_text)
      fail("{} '{}' is {}, which only Python takes", role, port.name, describe(port));
    Sizes& sizes = sizes_.emplace_back();
    for (const Size& size : port.type.shape) {
      sizes.numbers.push_back(size.constant().value_or(-1));
      sizes.texts.push_back(to_string(size));
    }
    for (const std::string& text : sizes.texts) sizes.pointers.push_back(text.c_str());
    converted.push_back({port.name.c_str(), c_type(port.type.dtype), port.has_rank ? port.type.rank() : -1,
                         sizes.numbers.data(), sizes.pointers.data(), port.has_default || port.is_optional ? 1 : 0});
  }
  return converted;
}

std::vector<NamedTensor> borrow_inputs(std::span<const Port> ports, const tenon_tensor* inputs) {
  std::vector<NamedTensor> feeds;
  for (size_t position = 0; position < ports.size(); ++position) {
    try {
      if (!is_absent(inputs[position])) feeds.push_back({ports[position].name, borrow(inputs[position])});
    } catch (const Error& error) {
      fail("input '{}': {}", ports[position].name, error.what());
    }
  }
  return feeds;
}

}  // namespace tenon::capi
