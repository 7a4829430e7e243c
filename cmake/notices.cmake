# Gathers the licence notices of others' code from this machine's packages.
# The wheel's backend runs it as a script, with FOLDER and the names of the LIBRARIES that it copied.
cmake_minimum_required(VERSION 3.25)

# Warns that the notice of `what` was not found, and adds it to the folder's MISSING.txt.
function(tenon_missing_notice folder what)
  message(WARNING "No licence notice was found for ${what}. Add it before you give this build to others.")
  file(APPEND ${folder}/MISSING.txt "No licence notice was found for ${what}.\n")
endfunction()

# Copies the notice at `path` to `name`.txt, and with it each licence that it only points to, as Debian's do.
function(tenon_copy_notice folder name path)
  if(NOT EXISTS "${path}")
    tenon_missing_notice(${folder} "${name} at '${path}'")
    return()
  endif()
  file(COPY_FILE ${path} ${folder}/${name}.txt)
  file(READ ${path} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" licences "${text}")
  list(REMOVE_DUPLICATES licences)
  foreach(licence IN LISTS licences)
    cmake_path(GET licence FILENAME title)
    if(EXISTS ${licence})
      file(COPY_FILE ${licence} ${folder}/${title}.txt)
    else()
      tenon_missing_notice(${folder} "${name} at '${licence}'")
    endif()
  endforeach()
endfunction()

# Copies the notices of the Debian packages that hold the files after `folder`. Each is a path, or only a file's name.
function(tenon_package_notices folder)
  file(MAKE_DIRECTORY ${folder})
  foreach(file IN LISTS ARGN)
    if(IS_ABSOLUTE ${file})
      file(REAL_PATH ${file} file)
    endif()
    # dpkg knows some files of /usr/lib only as those of /lib.
    string(REGEX REPLACE "^(/usr)?/(.*)" "\\2" ending ${file})
    execute_process(COMMAND dpkg-query --search "*/${ending}" OUTPUT_VARIABLE owners ERROR_QUIET)
    if(owners MATCHES "(^|\n)([a-z0-9][a-z0-9.+-]+)[:,]")
      tenon_copy_notice(${folder} ${CMAKE_MATCH_2} /usr/share/doc/${CMAKE_MATCH_2}/copyright)
    else()
      tenon_missing_notice(${folder} "${file}, which is in no Debian package")
    endif()
  endforeach()
endfunction()

# Copies the notices of what is compiled into every binary: static libraries, and headers that hold code.
function(tenon_compiled_notices folder)
  file(REMOVE_RECURSE ${folder})
  set(archives ${EDIT_LIBRARY} ${ZIP_LIBRARY} ${ZLIB_LIBRARIES} ${zstd_LIBRARY})
  list(FILTER archives INCLUDE REGEX "\\.a$")
  get_directory_property(has_vulkan DIRECTORY ${PROJECT_SOURCE_DIR}/src DEFINITION TENON_HAS_VULKAN)
  if(has_vulkan)
    set(vulkan ${TENON_PATH_vulkan_vulkan_core_h}/vulkan/vulkan_core.h ${TENON_LIBRARY_glslang}
               ${TENON_LIBRARY_SPIRV-Tools})
  endif()
  tenon_package_notices(
    ${folder} ${LLVM_DIR}/LLVMConfig.cmake ${fmt_CONFIG} ${nlohmann_json_CONFIG} ${CLI11_CONFIG}
    ${XXHASH_INCLUDE_DIR}/xxhash.h ${PROTOZERO_INCLUDE_DIR}/protozero/pbf_reader.hpp ${RE2_INCLUDE_DIR}/re2/re2.h
    ${archives} ${vulkan})
endfunction()

# Copies the notices of what is compiled into the Python module besides.
function(tenon_python_notices folder)
  tenon_copy_notice(${folder} python ${Python_STDLIB}/LICENSE.txt)
  foreach(name nanobind numpy)
    execute_process(COMMAND ${Python_EXECUTABLE} -c [[
import importlib.metadata, sys
found = [file for file in importlib.metadata.files(sys.argv[1]) or [] if file.name.startswith("LICENSE")]
own = [file for file in found if file.parts[0].endswith(".dist-info")]
print(min(own, key=lambda file: len(file.parts)).locate(), end="")
]] ${name} OUTPUT_VARIABLE path ERROR_QUIET)
    tenon_copy_notice(${folder} ${name} "${path}")
  endforeach()
  # nanobind holds a hash map whose notice is only the comment that opens its header.
  set(header ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h)
  set(text "")
  if(EXISTS ${header})
    file(READ ${header} text)
  endif()
  if(text MATCHES "^/\\*[^#]*Copyright[^#]*\\*/\n")
    file(WRITE ${folder}/robin-map.txt "${CMAKE_MATCH_0}")
  else()
    tenon_missing_notice(${folder} "robin-map at '${header}'")
  endif()
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  tenon_package_notices(${FOLDER} ${LIBRARIES})
endif()
