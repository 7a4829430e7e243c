#include "fuzz/parsers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "driver/cache_entry.h"
#include "driver/disk_cache.h"
#include "formats/elements.h"
#include "formats/gguf.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/pack.h"
#include "formats/safetensors.h"
#include "fuzz/mutation.h"
#include "ir/verify.h"
#include "lang/format.h"
#include "lang/language.h"
#include "onnx/import.h"
#include "ops/expr.h"
#include "support/hash.h"
#include "support/text.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

/// A program with more elements in its parameters is checked, but not loaded.
constexpr double kMostInitialised = 1000;

Tensor as_content(std::string_view bytes) { return Tensor::borrow(DType::u8, {std::ssize(bytes)}, bytes.data()); }

/// Reads every byte, so that a tensor which lies outside its file shows.
void touch(const Tensor& tensor) { expect(std::ssize(std::string(bytes_of(tensor))) == tensor.bytes(), "it is whole"); }

void touch(const std::vector<NamedTensor>& tensors) {
  for (const NamedTensor& named : tensors) touch(named.tensor);
}

void examine(const Graph& graph) {
  verify(graph);
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].op == Op::constant) touch(graph[{index}].tensor);
  }
}

std::string path_for(std::string_view text) { return text.starts_with("//") ? "main.th" : "main.tn"; }

void read_program(std::string_view text) {
  const lang::Options options{.sources =
                                  lang::Sources{{"part.tn", "const Width = 4\nfn twice(x) -> (y) {\ny = x + x\n}"}}};
  const lang::ProgramSummary summary = lang::check_source(path_for(text), text, options);
  if (summary.graphs.size() != 1) return;
  double elements = 0;
  for (const lang::NamedType& parameter : summary.graphs[0].parameters)
    elements += estimate(product(parameter.type.shape));
  if (elements <= kMostInitialised) examine(lang::load_source(path_for(text), text, options));
}

void format_program(std::string_view text) {
  const std::string once = lang::format_source(path_for(text), text);
  try {
    expect(lang::format_source(path_for(text), once) == once, "formatted text stays as it is");
  } catch (const Error& error) {
    unreachable(fmt::format("formatted text is refused: {}", error.what()));
  }
}

void read_formula(std::string_view text) {
  Graph graph;
  const Type type{DType::f32, {Size::symbol("N"), 8}};
  graph.add_output("y", expr(text, {input(graph, "x", type), input(graph, "a", type), input(graph, "b", type)}).id);
  verify(graph);
}

/// Goes on as a run would, with a sequence of two matrices wherever one may be given.
void read_onnx(std::string_view bytes) {
  const Blueprint blueprint = onnx::import_bytes(bytes, nullptr);
  examine(blueprint.first.graph);
  Facts facts;
  for (const Port& port : blueprint.inputs) {
    if (!port.is_single() || !port.has_rank)
      facts.ranks[port.name].assign(port.is_sequence ? 2 : 1, port.has_rank ? port.type.rank() + port.is_text : 2);
  }
  if (!facts.ranks.empty()) examine(blueprint.redraft(facts).graph);
}

void read_tensors(std::string_view bytes) {
  touch(is_safetensors(bytes) ? read_safetensors(as_content(bytes)) : read_shards(bytes, "/dev/null"));
}

void read_gguf_bytes(std::string_view bytes) {
  static const int kFile = memfd_create("gguf", MFD_CLOEXEC);
  expect(ftruncate(kFile, 0) == 0 && pwrite(kFile, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
         "it is written");
  for (const GgufLists lists : {GgufLists::skip, GgufLists::keep}) {
    for (const StoredTensor& stored : read_gguf(fmt::format("/dev/fd/{}", kFile), lists).tensors) touch(stored.data);
  }
}

void read_pack_bytes(std::string_view bytes) {
  const Pack pack = read_pack(as_content(bytes));
  for (const auto& [path, content] : pack.files) touch(content);
  if (pack.weights) touch(*pack.weights);
}

/// A cache with one entry, whose file can be written over.
class OneEntry {
 public:
  OneEntry() {
    expect(mkdtemp(folder_.data()) != nullptr, "a temporary folder can be made");
    cache_ = std::make_unique<DiskCache>(CacheSettings{folder_, 1 << 20}, DiskCache::Missing::create);
    cache_->store("key", kContent);
    for (const fs::path& path : fs::directory_iterator(folder_ + "/kernels")) {
      if (path.extension() == ".kernel") file_ = path;
    }
    expect(cache_->find("key") == kContent, "the cache works");
    whole_ = (std::ostringstream() << std::ifstream(file_).rdbuf()).str();
  }
  ~OneEntry() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  /// Puts `bytes` after some of the file's own, and checks that only the unchanged file is found.
  void damage(std::string_view bytes) const {
    const std::string damaged = whole_.substr(0, hash_bytes(bytes) % (whole_.size() + 1)).append(bytes);
    fs::resize_file(file_, damaged.size());
    std::fstream(file_) << damaged;
    expect(cache_->find("key").has_value() == (damaged == whole_), "a damaged entry is not found");
  }

 private:
  static constexpr std::string_view kContent = "a\nkernel";

  std::string folder_ = fs::temp_directory_path() / "tenon-fuzz-XXXXXX";
  std::unique_ptr<DiskCache> cache_;
  fs::path file_;
  std::string whole_;
};

/// Takes the bytes as a damaged file, and then as the content of one whose checksum is right.
void read_cache_entry(std::string_view bytes) {
  static const OneEntry kCache;
  kCache.damage(bytes);
  KernelNeeds needs;
  const std::optional<std::string> object = decode_entry(bytes, needs);
  if (!object) fail("it is not an entry");
  KernelNeeds again;
  expect(decode_entry(encode_entry(needs, *object), again) == object && again.tasks == needs.tasks &&
             again.scratch_bytes == needs.scratch_bytes && again.faults == needs.faults,
         "an entry is read as it was written");
}

/// A change to the text that follows its length, which takes `Width` bytes from `At`, and `Gap` bytes of its hash.
template <size_t At, size_t Width, size_t Gap = 0>
std::string mutate_header(std::string bytes, std::string_view donor, Random& random) {
  constexpr size_t kStart = At + Width + Gap;
  if (bytes.size() < kStart || donor.size() < kStart || random.one_in(4)) return mutate_bytes(bytes, donor, random);
  const auto header_of = [](std::string_view file) {
    return file.substr(kStart, little_endian(file.substr(At, Width)));
  };
  const std::string header = mutate_text(std::string(header_of(bytes)), header_of(donor), random);
  bytes.replace(kStart, header_of(bytes).size(), header);
  const uint64_t length = header.size();
  bytes.replace(At, Width, reinterpret_cast<const char*>(&length), Width);
  return bytes.replace(At + Width, Gap, content_key(header), 0, Gap);
}

constexpr Parser kParsers[] = {
    {"language", read_program, mutate_text},
    {"fmt", format_program, mutate_text},
    {"expr", read_formula, mutate_text},
    {"onnx", read_onnx, mutate_onnx},
    {"npy", [](std::string_view bytes) { touch(read_npy(as_content(bytes))); }, mutate_header<8, 2>},
    {"npz", [](std::string_view bytes) { touch(read_npz(bytes)); }, mutate_bytes},
    {"safetensors", read_tensors, mutate_header<0, 8>},
    {"gguf", read_gguf_bytes, mutate_bytes},
    {"pack", read_pack_bytes, mutate_header<16, 8, 32>},
    {"cache", read_cache_entry, mutate_bytes},
};

}  // namespace

bool Parser::accepts(std::string_view bytes) const {
  try {
    read(bytes);
    return true;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    // A message may quote its input.
    const auto is_short = [](std::string_view text) { return text.find("out of memory") != std::string_view::npos; };
    if (message.empty() || (is_short(message) && !is_short(bytes))) throw;
    return false;
  }
}

const Parser& parser_named(std::string_view name) {
  const Parser* parser = std::ranges::find(kParsers, name, &Parser::name);
  if (parser == std::end(kParsers))
    fail("the parsers are {}", join(kParsers, ", ", [](const Parser& known) { return known.name; }));
  return *parser;
}

}  // namespace tenon::test
