# One test program for each folder of src/, from the folder of the same name here.
find_package(GTest REQUIRED)

function(tenon_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${folder}_tests PRIVATE TENON_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  # The precompiled headers are those of a library.
  target_compile_options(${folder}_tests PRIVATE -O1 -fPIC)
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_precompile_headers(${folder}_tests REUSE_FROM test_common)
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1)
endfunction()

# What the tests of the interpreter and of the back ends share.
file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(test_common STATIC ${common_sources})
target_include_directories(test_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(test_common PRIVATE -O1)
target_link_libraries(test_common PUBLIC tenon_reference GTest::gmock)
target_precompile_headers(test_common PRIVATE ${TENON_COMMON_HEADERS} <gmock/gmock.h>)

tenon_tests(ir tenon_ir)
tenon_tests(ops test_common)
tenon_tests(autodiff tenon_autodiff test_common)

tenon_tests(formats tenon_formats)

tenon_tests(onnx tenon_onnx)
tenon_tests(lang tenon_lang tenon_reference)

tenon_tests(runtime tenon_runtime fmt::fmt)

tenon_tests(driver tenon_driver test_common)

tenon_tests(dist tenon_dist)

tenon_tests(gpu tenon_driver test_common)
target_sources(gpu_tests PRIVATE driver/private_cache.cpp)

tenon_tests(mlir tenon_driver test_common)

# tests/python/test_script_cases.py runs it, and the scripts that it writes.
add_executable(script_cases scripts/cases.cpp)
target_compile_options(script_cases PRIVATE -O1)
target_link_libraries(script_cases PRIVATE tenon_driver test_common)

add_subdirectory(fuzz)
