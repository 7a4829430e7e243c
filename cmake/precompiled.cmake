# Headers that nearly every source needs. Parsing them once saves about a third of a clean build.
set(TENON_COMMON_HEADERS
    <algorithm> <array> <atomic> <bit> <chrono> <cmath> <cstdint> <cstring> <deque> <filesystem> <functional> <map> <memory>
    <mutex> <numeric> <optional> <ranges> <set> <span> <string> <string_view> <unordered_map> <unordered_set> <variant>
    <vector> <fmt/format.h>)
# Without this ccache could never reuse what was compiled with them.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
