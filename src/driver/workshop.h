// A temporary folder in which other programs are run.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// The folder lasts as long as the object.
class Workshop {
 public:
  /// How a program fared.
  struct Outcome {
    int start_error = 0;  ///< The `errno` that kept it from starting.
    bool succeeded = false;
    std::string output;  ///< What it printed, cut short if it failed.
  };

  Workshop();
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop();

  /// The path of a file in the folder.
  std::string path(std::string_view name) const { return folder_ / name; }
  /// Writes a file there, and gives its path.
  std::string write(std::string_view name, std::string_view content) const;
  /// Runs a program, which is looked for on the `PATH`, with its arguments. No shell reads them.
  Outcome run(std::vector<std::string> words) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace tenon
