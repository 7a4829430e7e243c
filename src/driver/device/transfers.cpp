#include "driver/device/transfers.h"

namespace tenon {

void with_host_buffers(const Gpu& gpu, const Unit& unit, void* const* buffers, const int64_t* sizes, Results results,
                       const std::function<void(void* const* copies)>& action) {
  SymbolValues symbols;
  for (size_t position = 0; position < unit.parameter_count; ++position)
    symbols[parameter_name(position)] = sizes[position];
  std::vector<Tensor> tensors;
  std::vector<void*> copies;
  const auto add = [&](NodeId id, bool is_read) {
    const Type& type = unit.graph[id].type;
    Tensor& tensor = tensors.emplace_back(Tensor::allocate(type.dtype, evaluate(type.shape, symbols)));
    if (is_read) gpu.copy(tensor.mutable_data(), buffers[copies.size()], tensor.bytes(), runtime::kToHost);
    copies.push_back(tensor.mutable_data());
  };
  for (const Input& input : unit.graph.inputs()) add(input.node, true);
  for (const Output& output : unit.graph.outputs()) add(output.node, results == Results::read);
  action(copies.data());
  for (size_t position = unit.graph.inputs().size(); results == Results::written && position < copies.size();
       ++position)
    gpu.copy(buffers[position], copies[position], tensors[position].bytes(), runtime::kToDevice);
}

}  // namespace tenon
