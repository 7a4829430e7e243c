// Reading a file in place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tenon {

/// A whole file, mapped read-only for as long as the object lives.
class MappedFile {
 public:
  /// Maps the file at `path`, or throws an `Error` that names it and the cause.
  static std::shared_ptr<const MappedFile> open(const std::string& path);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  /// The file's content.
  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

  /// Takes `part` of the content out of the process's resident memory. It stays readable.
  void evict(std::string_view part) const;
  /// Whether nobody has written to the file since it was opened. Removing or replacing it does no harm.
  bool is_unchanged() const;

 private:
  MappedFile() = default;

  void* address_ = nullptr;
  size_t size_ = 0;
  std::string path_;
  uint64_t inode_ = 0;
  int64_t written_ = 0;  ///< In nanoseconds.
};

}  // namespace tenon
