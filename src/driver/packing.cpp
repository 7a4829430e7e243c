#include "driver/packing.h"

#include <filesystem>
#include <fstream>
#include <utility>

#include "driver/checkpoint.h"
#include "driver/load.h"
#include "formats/elements.h"
#include "formats/tensor_file.h"
#include "onnx/import.h"
#include "support/error.h"

namespace tenon {

Pack pack_model(const std::string& path, const lang::Options& program) {
  if (is_pack_file(path)) fail("{} is a pack already", path);
  if (!program.kv_cache.empty()) fail("a pack takes 'kv_cache' from its program's 'infer' block, or when it is run");
  if (!lang::is_source_path(path) && is_checkpoint(path)) fail("{} is a language model, which cannot be packed", path);
  Pack pack{.entry = std::filesystem::path(path).filename()};
  if (lang::is_source_path(path)) {
    const lang::ProgramSummary summary = lang::check_file(path, program);
    if (summary.graphs.empty()) fail("{} has nothing to run: it needs a 'graph', or an Output", path);
    // A pack has no links, so a file that was reached by two paths must find its own imports from both.
    lang::check_file(path, {.graph = program.graph, .constants = program.constants, .sources = summary.imports});
    for (const auto& [name, text] : summary.imports)
      pack.files[name] = Tensor::borrow(DType::u8, {std::ssize(text)}, text.data()).clone();
    pack.graph = program.graph;
    pack.constants = program.constants;
    if (program.weights.empty()) {
      pack.seed = program.seed;
    } else {
      pack.weights = read_tensor_file(program.weights).tensors;
    }
  } else {
    if (load_model(path, program).prebuilt) fail("{} is already built, and a pack holds a model's source", path);
    pack.kind = Pack::Kind::onnx;
    pack.files = onnx::external_files(path);
  }
  pack.files[pack.entry] = content_of(MappedFile::open(path));
  return pack;
}

bool is_pack_file(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(16, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return is_pack(start) || path.ends_with(".tnpack");
}

OpenPack::OpenPack(std::string name, const Tensor& content) : name_(std::move(name)) {
  try {
    pack_ = read_pack(content);
  } catch (const Error& error) {
    fail("{}: {}", name_, error.what());
  }
}

OpenPack::OpenPack(const std::string& path) : OpenPack(path, content_of(MappedFile::open(path))) {}

lang::Options OpenPack::options_with(lang::Options program) const {
  if (program.graph.empty()) program.graph = pack_.graph;
  program.constants.insert(pack_.constants.begin(), pack_.constants.end());
  program.seed = pack_.seed;
  if (program.weights.empty() && pack_.weights) {
    program.weights = name_;
    program.tensors = pack_.weights;
  }
  program.sources.emplace();
  for (const auto& [path, bytes] : pack_.files) program.sources->emplace(path, bytes_of(bytes));
  return program;
}

Blueprint OpenPack::load(const lang::Options& program) const {
  const Tensor& entry = pack_.files.at(pack_.entry);
  if (!is_program()) return onnx::import_bundle(name_, entry, pack_.files, program.operators);
  return lang::load_source(name_ + "/" + pack_.entry, bytes_of(entry), options_with(program));
}

lang::ProgramSummary OpenPack::check(const lang::Options& program) const {
  return lang::check_source(name_ + "/" + pack_.entry, bytes_of(pack_.files.at(pack_.entry)), options_with(program));
}

}  // namespace tenon
