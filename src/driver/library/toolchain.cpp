#include "driver/library/toolchain.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <sstream>

#include "backend/cpu/targets.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::library {
namespace {

std::string architecture_of(const std::string& triple) { return triple.substr(0, triple.find('-')); }

/// `$CC` may hold arguments, as in "ccache gcc". No shell reads it.
std::vector<std::string> chosen_compiler() {
  const char* chosen = std::getenv("CC");
  std::istringstream words(chosen != nullptr ? chosen : "");
  return {std::istream_iterator<std::string>(words), {}};
}

std::string debian_packages(const Target& target) {
  if (cpu::is_host_architecture(target)) return "gcc libc6-dev";
  std::string triple = target.triple;
  std::ranges::replace(triple, '_', '-');
  const std::string architecture = architecture_of(target.triple);
  return fmt::format("gcc-{} libc6-dev-{}-cross", triple,
                     architecture == "aarch64"  ? "arm64"
                     : architecture == "x86_64" ? "amd64"
                                                : architecture);
}

}  // namespace

Toolchain::Toolchain(const Target& target)
    : command_(chosen_compiler()),
      advice_(fmt::format("set CC to a C compiler for {}, or unset it and on Debian run: sudo apt-get install {}",
                          architecture_of(target.triple), debian_packages(target))) {
  if (command_.empty()) command_ = {cpu::is_host_architecture(target) ? "cc" : target.triple + "-gcc"};
  const std::string made = architecture_of(run({"-dumpmachine"}));
  if (made != architecture_of(target.triple))
    fail("the C compiler '{}' is for {}; {}", join(command_, " "), made, advice_);
}

std::string Toolchain::run(const std::vector<std::string>& arguments) const {
  std::vector<std::string> words = command_;
  words.insert(words.end(), arguments.begin(), arguments.end());
  const Workshop::Outcome outcome = workshop_.run(std::move(words));
  if (outcome.start_error != 0)
    fail("cannot run the C compiler '{}' ({}); {}", command_[0], std::strerror(outcome.start_error), advice_);
  if (!outcome.succeeded)
    fail("the C compiler '{}' failed:\n{}\nIf it lacks its C library, {}", join(command_, " "), outcome.output,
         advice_);
  return outcome.output;
}

}  // namespace tenon::library
