#include "formats/npz.h"

#include <zip.h>

#include <array>
#include <ctime>
#include <deque>
#include <memory>
#include <set>

#include "formats/elements.h"
#include "formats/npy.h"
#include "support/error.h"

namespace tenon {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr std::string_view kEntrySignature = "PK\3\4";
constexpr std::string_view kEndSignature = "PK\5\6";
constexpr size_t kEndRecordBytes = 22;
/// Deflate, which is the only way that NumPy compresses, shrinks nothing by more than this.
constexpr uint64_t kMostCompression = 1032;
/// Enough of an entry to tell what it is.
constexpr int64_t kFirstBytes = 4096;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

/// A source over `bytes`, which grows into memory of its own when it is written.
Source memory_source(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> finisher(&error, zip_error_fini);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  if (!archive && zip_error_code_zip(&error) == ZIP_ER_NOZIP) {
    fail("the file is truncated: the list of arrays that ends an npz file is missing");
  }
  if (!archive) fail("the npz archive is corrupt: {}", zip_error_strerror(&error));
  zip_source_keep(source.get());  // The archive has taken over one reference.
  return archive;
}

/// The unpacked bytes of an entry, or only the first if they show that it is no array.
Tensor read_entry(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) fail("it cannot be unpacked: {}", zip_strerror(archive));
  Tensor content = Tensor::allocate(DType::u8, {static_cast<int64_t>(entry.size)});
  int64_t filled = 0;
  int64_t count = 0;
  // The checksum is verified only by a read that meets the end, so one more is made when the tensor is full.
  do {
    std::byte spare{};
    if (filled == kFirstBytes && !is_npy(bytes_of(content))) return content.part(0, DType::u8, {filled});
    const int64_t left = (filled < kFirstBytes ? std::min(kFirstBytes, content.bytes()) : content.bytes()) - filled;
    count = zip_fread(file.get(), left > 0 ? content.mutable_data() + filled : &spare, std::max<int64_t>(left, 1));
    if (count < 0) fail("it is corrupt: {}", zip_file_strerror(file.get()));
    filled += count;
  } while (count > 0 && filled <= content.bytes());
  if (filled != content.bytes()) fail("it is corrupt: its length is not the {} bytes that are listed", entry.size);
  return content;
}

/// The earliest time that ZIP can record, which it does in the local zone.
std::time_t earliest_time() {
  std::tm date{.tm_mday = 1, .tm_year = 80, .tm_isdst = -1};
  return std::mktime(&date);
}

/// Adds an entry that refers to `parts` until the archive is closed.
bool add_entry(zip_t* archive, const std::string& name, const NpyParts& parts) {
  const auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
  };
  const std::array fragments = {fragment(parts.header), fragment(bytes_of(parts.data))};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), parts.data.bytes() > 0 ? 2 : 1, 0);
  const zip_int64_t index = zip_file_add(archive, std::string(name).append(kSuffix).c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, earliest_time(), 0) == 0;
}

void copy_to(OutputFile& file, const Source& source) {
  expect(zip_source_open(source.get()) == 0, "an archive in memory can be read");
  std::string block(1 << 20, '\0');
  while (const zip_int64_t count = zip_source_read(source.get(), block.data(), block.size())) {
    expect(count > 0, "an archive in memory can be read");
    file.write(std::string_view(block).substr(0, count));
  }
}

}  // namespace

bool is_npz(std::string_view bytes) { return bytes.starts_with(kEntrySignature) || bytes.starts_with(kEndSignature); }

std::vector<NamedTensor> read_npz(std::string_view bytes) {
  const Archive archive = open_archive(memory_source(bytes), ZIP_RDONLY);
  std::vector<NamedTensor> tensors;
  std::set<std::string_view> names;
  uint64_t room = kMostCompression * bytes.size();
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) {
      fail("the npz archive is corrupt: {}", zip_strerror(archive.get()));
    }
    std::string_view name = entry.name;
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;  // What archivers add beside the files.
    if (name.ends_with("/data.pkl")) {
      fail("it was written by torch.save, whose pickles are never loaded; save with safetensors or numpy.savez");
    }
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    if (!names.insert(name).second) fail("it holds two arrays named '{}'", name);
    if (entry.size > room) {
      fail(
          "the npz archive is corrupt, or was not written by NumPy: array '{}' of {} bytes cannot fit in its {}, "
          "which unpack to at most {} times as many",
          name, entry.size, bytes.size(), kMostCompression);
    }
    room -= entry.size;
    try {
      tensors.push_back({std::string(name), read_npy(read_entry(archive.get(), entry))});
    } catch (const Error& error) {
      fail("array '{}': {}", name, error.what());
    }
  }
  return tensors;
}

void write_npz(OutputFile& file, std::span<const NamedTensor> tensors) {
  // libzip writes nothing for an archive without entries.
  if (tensors.empty()) return file.write(std::string(kEndSignature).append(kEndRecordBytes - kEndSignature.size(), 0));

  const Source memory = memory_source({});
  std::deque<NpyParts> parts;
  Archive archive = open_archive(memory, ZIP_TRUNCATE);
  for (const auto& [name, tensor] : tensors) {
    if (!add_entry(archive.get(), name, parts.emplace_back(npy_parts(tensor)))) {
      fail("cannot write '{}' to {}: {}", name, file.path(), zip_strerror(archive.get()));
    }
  }
  if (zip_close(archive.get()) != 0) fail("cannot write {}: {}", file.path(), zip_strerror(archive.get()));
  std::ignore = archive.release();  // Closing has freed it.
  copy_to(file, memory);
}

}  // namespace tenon
