# Finds the libraries that Tenon is built on. requirements/debian.txt names the packages that hold them.

find_package(Threads REQUIRED)

foreach(package fmt nlohmann_json CLI11)
  find_package(${package} QUIET)
  tenon_require(${package}_FOUND "the library ${package}")
endforeach()

find_path(XXHASH_INCLUDE_DIR xxhash.h)
tenon_require(XXHASH_INCLUDE_DIR "the library xxHash")
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
tenon_require(PROTOZERO_INCLUDE_DIR "the library protozero")

# Debian's CMake package for libzip names tools that are not installed with it.
find_path(ZIP_INCLUDE_DIR zip.h)
tenon_require(ZIP_INCLUDE_DIR "the library libzip")
find_library(ZIP_LIBRARY zip REQUIRED)

find_path(RE2_INCLUDE_DIR re2/re2.h)
tenon_require(RE2_INCLUDE_DIR "the library RE2")
find_library(RE2_LIBRARY re2 REQUIRED)

find_path(EDIT_INCLUDE_DIR histedit.h)
tenon_require(EDIT_INCLUDE_DIR "the library libedit")
find_library(EDIT_LIBRARY edit REQUIRED)

find_package(LLVM 22.1 QUIET CONFIG HINTS /usr/lib/llvm-22)
tenon_require(LLVM_FOUND "LLVM 22")
# LLVM's package links these, but goes on without them and leaves the failure to a later, more obscure message.
if(LLVM_ENABLE_ZLIB)
  tenon_require(ZLIB_FOUND "the library zlib")
endif()
if(LLVM_ENABLE_ZSTD)
  tenon_require(zstd_FOUND "the library zstd")
endif()

# LLVM is linked statically, so that Tenon runs where it is not installed and beside any other copy of it.
llvm_map_components_to_libnames(TENON_LLVM_LIBRARIES orcjit x86codegen aarch64codegen riscvcodegen)
