# One static library for each folder. What a folder links is also what it may include.
function(tenon_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.c)
  # This C is compiled by `tenon build`, not into Tenon.
  list(FILTER sources EXCLUDE REGEX "/driver/library/c/[^/]*$")
  if(NOT sources)
    add_library(tenon_${folder} INTERFACE)
    target_link_libraries(tenon_${folder} INTERFACE ${ARGN})
    return()
  endif()
  add_library(tenon_${folder} STATIC ${sources})
  target_include_directories(tenon_${folder} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(tenon_${folder} PUBLIC ${ARGN})
  if(folder STREQUAL support)
    target_precompile_headers(tenon_support PRIVATE ${TENON_COMMON_HEADERS})
  elseif(NOT folder STREQUAL runtime)
    target_precompile_headers(tenon_${folder} REUSE_FROM tenon_support)
  endif()
endfunction()

tenon_layer(runtime Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(tenon_runtime PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_compile_definitions(tenon_runtime PRIVATE _GNU_SOURCE)

tenon_layer(support fmt::fmt Threads::Threads)
target_include_directories(tenon_support PRIVATE ${XXHASH_INCLUDE_DIR})

tenon_layer(ir tenon_support)
tenon_layer(ops tenon_ir)
tenon_layer(reference tenon_ops)
tenon_layer(autodiff tenon_ops)

tenon_layer(formats tenon_ir)
target_include_directories(tenon_formats PRIVATE ${ZIP_INCLUDE_DIR})
target_link_libraries(tenon_formats PRIVATE ${ZIP_LIBRARY} nlohmann_json::nlohmann_json)

tenon_layer(onnx tenon_autodiff tenon_formats)
target_include_directories(tenon_onnx PRIVATE ${PROTOZERO_INCLUDE_DIR} ${RE2_INCLUDE_DIR})
target_link_libraries(tenon_onnx PRIVATE ${RE2_LIBRARY})

tenon_layer(lang tenon_autodiff tenon_formats)
tenon_embed(tenon_lang FUNCTION tenon::lang::standard_library HEADER lang/program.h
            ROOT ${PROJECT_SOURCE_DIR} GLOB std/*.tn)
# Its many small files instantiate the same templates, so they compile several times faster in batches.
set_target_properties(tenon_lang PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 9
                      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")

tenon_layer(plugin tenon_ops)
target_include_directories(tenon_plugin PRIVATE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(tenon_plugin PRIVATE ${CMAKE_DL_LIBS})

tenon_layer(opt tenon_reference)
tenon_layer(plan tenon_ops tenon_runtime)
tenon_layer(kernel tenon_plan)
tenon_layer(backend tenon_kernel)
target_include_directories(tenon_backend SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(tenon_backend PRIVATE ${TENON_LLVM_LIBRARIES})
tenon_embed(tenon_backend FUNCTION tenon::torch::python_sources HEADER backend/torch/python_sources.h
            ROOT ${CMAKE_CURRENT_SOURCE_DIR}/backend GLOB */python/*.py)

tenon_layer(driver tenon_backend tenon_opt tenon_lang tenon_onnx tenon_plugin)
tenon_embed(tenon_driver FUNCTION tenon::library::c_sources HEADER driver/library/sources.h
            ROOT ${CMAKE_CURRENT_SOURCE_DIR} GLOB runtime/*.[ch] runtime/cuda/*.[ch] driver/library/c/*.[ch])
include(${PROJECT_SOURCE_DIR}/cmake/vulkan.cmake)
tenon_add_vulkan(tenon_driver)
target_link_libraries(tenon_driver PRIVATE ${CMAKE_DL_LIBS} nlohmann_json::nlohmann_json)
set_source_files_properties(driver/build_id.cpp PROPERTIES COMPILE_DEFINITIONS TENON_LLVM_VERSION="${LLVM_VERSION}")

tenon_layer(dist tenon_driver)
target_link_libraries(tenon_dist PRIVATE ${CMAKE_DL_LIBS} nlohmann_json::nlohmann_json)
set_target_properties(tenon_dist PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6
                      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")

tenon_layer(generate tenon_dist)
tenon_layer(train tenon_dist)

tenon_layer(cli tenon_train)
target_include_directories(tenon_cli PRIVATE ${EDIT_INCLUDE_DIR})
target_link_libraries(tenon_cli PRIVATE ${EDIT_LIBRARY} CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
add_executable(tenon tenon.cpp)
target_link_libraries(tenon PRIVATE tenon_cli)
set_target_properties(tenon PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
