# The programs behind `./dev fuzz`. tests/python/test_fuzz.py runs a slice of each.

# The cache is compiled in, so that the parsers need neither the back ends nor LLVM.
set(cache_sources build_id.cpp cache_entry.cpp disk_cache.cpp)
list(TRANSFORM cache_sources PREPEND ${PROJECT_SOURCE_DIR}/src/driver/)
add_executable(fuzz_parsers parsers.cpp mutation.cpp onnx_mutation.cpp ${cache_sources})
target_include_directories(fuzz_parsers PRIVATE .. ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(fuzz_parsers PRIVATE TENON_LLVM_VERSION="none")
target_link_libraries(fuzz_parsers PRIVATE tenon_lang tenon_onnx)
target_compile_options(fuzz_parsers PRIVATE -fPIC)
target_precompile_headers(fuzz_parsers REUSE_FROM tenon_support)
if(TENON_FUZZ)
  target_sources(fuzz_parsers PRIVATE guided.cpp)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz_parsers PRIVATE seeded.cpp)
endif()

add_executable(fuzz_graphs graphs.cpp)
target_compile_options(fuzz_graphs PRIVATE -O1)
target_link_libraries(fuzz_graphs PRIVATE graph_checks)

add_library(graph_checks STATIC graph_check.cpp graph_copies.cpp reducer.cpp test_text.cpp)
target_compile_options(graph_checks PRIVATE -O1)
target_link_libraries(graph_checks PUBLIC tenon_driver test_common)
target_precompile_headers(graph_checks REUSE_FROM test_common)
target_link_libraries(driver_tests PRIVATE graph_checks)
