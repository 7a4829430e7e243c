// `tenon doctor`: checks the installation, and says how to get what is missing.
#include "driver/doctor.h"

#include <algorithm>

#include "cli/commands.h"
#include "cli/console.h"
#include "dist/mpi.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::cli {

namespace {

Diagnosis diagnose_mpi() {
  try {
    return {.name = "mpi", .is_sound = true, .text = dist::mpi_version()};
  } catch (const Error& error) {
    return {.name = "mpi", .text = error.what()};
  }
}

}  // namespace

void doctor_command(Parser& parser) {
  parser.parse();

  std::vector<std::string> broken;
  const auto report = [&](Diagnosis found) {
    if (!found.is_sound && found.is_essential) broken.push_back(found.name);
    std::ranges::replace(found.text, '\n', ' ');
    // The Python package adds rows in the same columns.
    print(fmt::format("{:9}{:17}{}\n",
                      found.is_sound       ? "ok"
                      : found.is_essential ? "broken"
                                           : "missing",
                      found.name, found.text));
  };
  diagnose(report);
  report(diagnose_mpi());
  if (!broken.empty()) fail("this installation cannot compile and run models: see {}", join(broken, " and "));
}

}  // namespace tenon::cli
