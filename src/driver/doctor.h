// Checks of this installation and this machine. A back end or a tool adds a row to the table in doctor.cpp.
#pragma once

#include <functional>
#include <string>

namespace tenon {

/// What one check found.
struct Diagnosis {
  std::string name;
  bool is_essential = false;  ///< Whether models cannot be compiled and run without it.
  bool is_sound = false;
  std::string text;  ///< What is there, or else what is wrong and how to mend it.
};

/// Makes each check in turn.
void diagnose(const std::function<void(const Diagnosis&)>& report);

}  // namespace tenon
