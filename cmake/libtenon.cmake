# The shared library with the C API of src/capi, and its headers under include/ in the build folder.
set(TENON_HEADER_DIR ${PROJECT_BINARY_DIR}/include)
configure_file(src/capi/tenon.h ${TENON_HEADER_DIR}/tenon/tenon.h COPYONLY)
configure_file(src/plugin/plugin.h ${TENON_HEADER_DIR}/tenon/plugin.h COPYONLY)
configure_file(src/driver/library/c/interface.h ${TENON_HEADER_DIR}/tenon/interface.h COPYONLY)

set(exports ${PROJECT_SOURCE_DIR}/src/capi/exports.map)
file(GLOB sources CONFIGURE_DEPENDS src/capi/*.cpp)
add_library(libtenon SHARED ${sources})
add_library(Tenon::tenon ALIAS libtenon)
target_include_directories(libtenon PUBLIC $<BUILD_INTERFACE:${TENON_HEADER_DIR}>)
target_compile_definitions(libtenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(libtenon PRIVATE tenon_cli)
# LLVM keeps state for each thread that has used it, so the library must outlast a dlclose.
target_link_options(libtenon PRIVATE LINKER:--version-script=${exports},--exclude-libs=ALL,-z,nodelete)
set_target_properties(libtenon PROPERTIES OUTPUT_NAME tenon EXPORT_NAME tenon SOVERSION 1 LINK_DEPENDS ${exports})
