# llama.cpp for this CPU, behind the few functions of peer.c. LLAMA_SOURCE is its folder.
cmake_minimum_required(VERSION 3.25)
project(llama_peer C CXX)

set(BUILD_SHARED_LIBS ON)
set(GGML_NATIVE ON CACHE BOOL "")
add_subdirectory(${LLAMA_SOURCE} llama EXCLUDE_FROM_ALL)

# All the arithmetic is in ggml, which keeps its own flags. The library above it only describes graphs, which it
# reuses from token to token, and would take most of the time to build.
file(GLOB core ${LLAMA_SOURCE}/src/*.cpp)
target_compile_options(llama PRIVATE -O0)
set_source_files_properties(${core} TARGET_DIRECTORY llama PROPERTIES COMPILE_OPTIONS -O1)

add_library(peer SHARED peer.c)
target_link_libraries(peer PRIVATE llama)
