// What the disk cache holds of a kernel: its needs and its object.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "plan/schedule.h"

namespace tenon {

/// The entry for a kernel.
std::string encode_entry(const KernelNeeds& needs, std::string_view object);
/// The object in such an entry, whose needs it puts in `needs`. Nothing if the bytes are not an entry.
std::optional<std::string> decode_entry(std::string_view entry, KernelNeeds& needs);

}  // namespace tenon
