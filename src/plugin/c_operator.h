// A plugin's operator as the front ends see it.
#pragma once

#include <memory>

#include "ops/custom.h"
#include "plugin/plugin.h"

namespace tenon {

/// The operator that calls the functions of `entry`, and keeps it alive.
std::shared_ptr<const CustomOperator> operator_of(const std::shared_ptr<const tenon_operator>& entry);

}  // namespace tenon
