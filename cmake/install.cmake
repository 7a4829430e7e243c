# `cmake --install`: the command, libtenon, its headers, notices, a CMake package and a pkg-config file.
# None names the prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS tenon RUNTIME)
install(TARGETS libtenon EXPORT Tenon LIBRARY INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${TENON_HEADER_DIR}/tenon/tenon.h ${TENON_HEADER_DIR}/tenon/interface.h ${TENON_HEADER_DIR}/tenon/plugin.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tenon)

set(TENON_NOTICES ${PROJECT_BINARY_DIR}/licenses)
tenon_compiled_notices(${TENON_NOTICES})
install(DIRECTORY ${TENON_NOTICES}/ DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/licenses/tenon)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)
install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH include_dir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT tenon.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@include_dir@

Name: Tenon
Description: A tensor compiler that turns a model into fused native code
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -ltenon
]])
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  add_custom_target(uninstall VERBATIM COMMAND ${CMAKE_COMMAND} -DMANIFEST=${PROJECT_BINARY_DIR}/install_manifest.txt
                    -P ${PROJECT_SOURCE_DIR}/cmake/uninstall.cmake)
endif()
