# A script that removes the files which the last install listed in MANIFEST, and Tenon's own folders once they are empty.
cmake_minimum_required(VERSION 3.25)
if(NOT EXISTS ${MANIFEST})
  message(FATAL_ERROR "Nothing has been installed from this build folder.")
endif()

file(STRINGS ${MANIFEST} paths ENCODING UTF-8)
foreach(path IN LISTS paths)
  set(path "$ENV{DESTDIR}${path}")
  message(STATUS "Removing: ${path}")
  execute_process(COMMAND ${CMAKE_COMMAND} -E rm -f -- "${path}" COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(GET path PARENT_PATH folder)
  if(folder MATCHES "/(tenon|tenon/licenses|cmake/Tenon)$" AND IS_DIRECTORY "${folder}")
    # It refuses a folder that holds anything else.
    execute_process(COMMAND rmdir -- "${folder}" ERROR_QUIET)
  endif()
endforeach()
