// Tensors that last between runs. A graph holds one as an input, which comes after all the others, as an output of the
// same name with its next value, unless that is the same, and as an output with its first value, unless that is zeros.
#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// The names of the input and of the next value start with this, and that of the first value with the other. No front
/// end gives another name a zero byte.
constexpr std::string_view kStateMark{"\0state ", 7};
constexpr std::string_view kStartMark{"\0start ", 7};

inline std::string state_name(std::string_view name) { return std::string(kStateMark).append(name); }
inline std::string start_name(std::string_view name) { return std::string(kStartMark).append(name); }
inline bool is_state(std::string_view name) { return name.starts_with(kStateMark); }

}  // namespace tenon
