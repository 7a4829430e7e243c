// Writing a diagram as a picture.
#pragma once

#include <string>

#include "driver/diagram.h"

namespace tenon {

/// The diagram in Graphviz's language, with a cluster for each frame.
std::string draw_dot(const Diagram& diagram);

/// The diagram as a finished picture: one column of boxes, with the arrows that skip a box in lanes beside it.
std::string draw_svg(const Diagram& diagram);

}  // namespace tenon
