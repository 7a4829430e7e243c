# The Vulkan back end is built where glslang and Vulkan's headers are found. The loader is opened at run time.
option(TENON_VULKAN "Build the Vulkan back end if its libraries are found" ON)

set(TENON_HAS_VULKAN ${TENON_VULKAN})
foreach(header vulkan/vulkan_core.h glslang/SPIRV/GlslangToSpv.h spirv-tools/linker.hpp)
  string(MAKE_C_IDENTIFIER ${header} name)
  find_path(TENON_PATH_${name} ${header})
  list(APPEND TENON_VULKAN_INCLUDE_DIRS ${TENON_PATH_${name}})
  if(NOT TENON_PATH_${name})
    set(TENON_HAS_VULKAN OFF)
  endif()
endforeach()

# Debian's CMake package for glslang names tools that are not installed with it. Later versions lack the optional ones.
set(optional_libraries MachineIndependent GenericCodeGen OGLCompiler OSDependent)
foreach(library SPIRV glslang ${optional_libraries} glslang-default-resource-limits SPIRV-Tools-link SPIRV-Tools-opt
        SPIRV-Tools)
  find_library(TENON_LIBRARY_${library} ${library})
  if(TENON_LIBRARY_${library})
    list(APPEND TENON_VULKAN_LIBRARIES ${TENON_LIBRARY_${library}})
  elseif(NOT library IN_LIST optional_libraries)
    set(TENON_HAS_VULKAN OFF)
  endif()
endforeach()

# Gives `target`, which holds src/driver, the back end or else the errors that stand in for it.
function(tenon_add_vulkan target)
  set(root ${PROJECT_SOURCE_DIR}/src/driver/device)
  file(GLOB sources ${root}/vulkan/*.cpp)
  set_source_files_properties(${root}/vulkan.cpp PROPERTIES
                              COMPILE_DEFINITIONS TENON_HAS_VULKAN=$<BOOL:${TENON_HAS_VULKAN}>)
  if(TENON_HAS_VULKAN)
    target_include_directories(${target} SYSTEM PRIVATE ${TENON_VULKAN_INCLUDE_DIRS})
    target_link_libraries(${target} PRIVATE "$<LINK_GROUP:RESCAN,${TENON_VULKAN_LIBRARIES}>")
  else()
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endfunction()
