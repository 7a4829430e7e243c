#include "driver/emulated.h"

#include <fmt/core.h>

#include <cstdlib>

#include "backend/cpu/targets.h"
#include "driver/feeds.h"
#include "driver/library/build.h"
#include "formats/tensor_file.h"
#include "support/error.h"

namespace tenon::test {

std::vector<std::string> foreign_targets() {
  std::vector<std::string> targets = {"aarch64", "riscv64"};
  std::erase_if(targets, [](const std::string& name) { return cpu::is_host_architecture(cpu::find_target(name)); });
  return targets;
}

Emulated::Emulated(const Graph& graph, const std::string& target) : target_(target), folder_(cpu::find_target(target)) {
  library::build_library(graph, {.target = target}, {.path = folder_.path("program"), .form = library::Form::program});
  const Blueprint model(graph);
  inputs_ = model.inputs;
  outputs_ = model.outputs;
}

std::vector<Tensor> Emulated::run(const std::vector<Tensor>& inputs, int vector_bits) const {
  const std::string processor =
      target_ == "riscv64" ? fmt::format("rv64,v=true,vlen={},elen=64,vext_spec=v1.0", vector_bits) : "cortex-a53";
  std::string command =
      fmt::format("cd '{}' && qemu-{} -cpu {} ./program --threads 2", folder_.path(""), target_, processor);
  for (size_t input = 0; input < inputs.size(); ++input) {
    OutputFile file(folder_.path(fmt::format("input{}", input)));
    write_tensors(file, TensorFormat::npy, std::vector<NamedTensor>{{"", inputs[input]}});
    file.commit();
    command += fmt::format(" -i '{}=input{}'", inputs_[input].name, input);
  }
  for (size_t output = 0; output < outputs_.size(); ++output)
    command += fmt::format(" -o '{}=output{}'", outputs_[output].name, output);
  // NOLINTNEXTLINE(bugprone-command-processor): the names are the tests' own.
  if (std::system((command + " 2>errors").c_str()) != 0) fail("{}", MappedFile::open(folder_.path("errors"))->bytes());
  std::vector<Tensor> outputs;
  for (const Port& port : outputs_) {
    const TensorFile file = read_tensor_file(folder_.path(fmt::format("output{}", outputs.size())));
    outputs.push_back(convert_feed(port, file.tensors[0].tensor));
  }
  return outputs;
}

}  // namespace tenon::test
