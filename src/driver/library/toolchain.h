// The system's C compiler, which compiles a library's runtime and links it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "driver/workshop.h"
#include "ir/target.h"

namespace tenon::library {

/// A C compiler for one target, and a folder to work in that lasts as long as the object.
class Toolchain {
 public:
  /// Finds the compiler: `$CC`, else the system's, else Debian's cross compiler. Throws an `Error` that says what to
  /// install if it does not run, or that it is for another architecture.
  explicit Toolchain(const Target& target);

  /// The path of a file in the folder.
  std::string path(std::string_view name) const { return workshop_.path(name); }
  /// Writes a file there, and gives its path.
  std::string write(std::string_view name, std::string_view content) const { return workshop_.write(name, content); }
  /// What the compiler prints for these arguments. Throws an `Error` with that if it fails.
  std::string run(const std::vector<std::string>& arguments) const;

 private:
  Workshop workshop_;
  std::vector<std::string> command_;
  std::string advice_;
};

}  // namespace tenon::library
