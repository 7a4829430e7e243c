// The checks that need no shapes, and so reach code that is never expanded: names, arguments, effects and recursion.
#pragma once

#include "lang/program.h"

namespace tenon::lang {

/// Reports what is wrong in every module of `program`, and notes in it which declarations are recursive.
void resolve(Program& program, Diagnostics& diagnostics);

}  // namespace tenon::lang
