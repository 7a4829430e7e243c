// Where the outputs of a run go: to the files of `-o`, or to a summary.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "driver/model.h"
#include "formats/tensor_file.h"

namespace tenon::cli {

/// A file to write, and the positions of the outputs that go into it.
struct Destination {
  std::string path;
  TensorFormat format = TensorFormat::npy;
  std::vector<size_t> outputs;
};

/// What the values of `-o` ask for. Each file is checked to be writable, and not to be the model at `source`.
std::vector<Destination> destinations_of(const std::vector<std::string>& arguments, std::span<const Port> ports,
                                         const std::string& source);

/// Writes the files, none of which appears until all are complete.
void write_outputs(std::span<const Destination> destinations, std::span<const NamedTensor> outputs);

/// For each output: its type, its range and mean, and its first values.
std::string summarise(std::span<const NamedTensor> outputs);

}  // namespace tenon::cli
