// A folder of files for one test.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "formats/tensor_file.h"
#include "support/error.h"

namespace tenon {

/// A test with a folder of its own, which is removed afterwards.
class ScratchTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  /// The number of files in the folder.
  int64_t file_count() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }
  /// The bytes of a file.
  std::string content(const std::string& name) const { return std::string(MappedFile::open(path(name))->bytes()); }

  /// The bytes that `tensors` have in `format`.
  std::string encode(TensorFormat format, const std::vector<NamedTensor>& tensors) const {
    OutputFile file(path("encoded"));
    write_tensors(file, format, tensors);
    file.commit();
    return content("encoded");
  }
  /// The tensors in a file with these bytes.
  std::vector<NamedTensor> decode(std::string_view bytes) const {
    write_file(path("data"), bytes);
    return read_tensor_file(path("data")).tensors;
  }
  /// The message with which a file with these bytes is refused, or "" if it is read.
  std::string refusal(std::string_view bytes) const {
    try {
      decode(bytes);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "tenon-XXXXXX";
};

}  // namespace tenon
