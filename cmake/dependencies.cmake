# Finds the libraries that Tenon is built on.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(CLI11 REQUIRED)
# Debian's CMake package for libzip names tools that are not installed with it.
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

# LLVM is linked statically, so that Tenon runs where it is not installed and beside any other copy of it.
llvm_map_components_to_libnames(TENON_LLVM_LIBRARIES orcjit nativecodegen)
