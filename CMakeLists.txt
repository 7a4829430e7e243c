cmake_minimum_required(VERSION 3.25)
project(Tenon VERSION 0.1.0 LANGUAGES NONE)

include(cmake/require.cmake)
# CMake's own message for a missing compiler does not say what to install.
find_program(TENON_ANY_COMPILER NAMES ${CMAKE_CXX_COMPILER} $ENV{CXX} c++ g++ clang++ NO_CACHE)
tenon_require(TENON_ANY_COMPILER "a C++ compiler")
enable_language(C CXX)

option(TENON_TESTS "Build the C++ tests" OFF)
option(TENON_FUZZ "Link the tests' parsers with libFuzzer" OFF)
option(TENON_PYTHON "Build the Python module" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Folding must round as generated code does, so the host compiler may not fuse a multiply and an add.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers)
# g++ 12 wrongly finds overlapping copies inside std::string.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# LLVM names libraries that only its unused parts need, such as Z3. Whatever is linked must not depend on them.
add_link_options(LINKER:--gc-sections,--as-needed)
# The cache tells builds apart by this hash of the whole binary.
add_link_options(LINKER:--build-id=sha1)

include(cmake/dependencies.cmake)
include(cmake/precompiled.cmake)
include(cmake/embed.cmake)
add_subdirectory(src)
include(cmake/libtenon.cmake)
include(cmake/notices.cmake)
include(cmake/install.cmake)
if(TENON_PYTHON)
  add_subdirectory(python)
endif()
if(TENON_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
