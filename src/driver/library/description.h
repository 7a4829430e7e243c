// What a built file says about itself, so that Tenon can describe it without running any of its code.
#pragma once

#include <string>
#include <vector>

#include "driver/summary.h"
#include "ir/blueprint.h"

namespace tenon::library {

/// The ELF section that holds the description.
constexpr std::string_view kDescriptionSection = ".tenon";

struct Description {
  std::string name;
  std::string identity;  ///< As the library's `tenon_library` has it.
  std::vector<std::string> targets;
  std::string weights_file;  ///< Empty if they are embedded.
  bool is_program = false;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;
  PlanSummary plan;  ///< Of the usual run.
};

/// The content of the section.
std::string encode(const Description& description);

/// The description in the file at `path`. Throws an `Error` if Tenon did not build the file, or a later release did in
/// a format that this one does not know.
Description read_description(const std::string& path);

}  // namespace tenon::library
