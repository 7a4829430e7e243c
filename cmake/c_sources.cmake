# Builds the C that `tenon build` compiles into `target`, as the definition of library::c_sources().
function(tenon_embed_c_sources target)
  set(root ${PROJECT_SOURCE_DIR}/src)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${root} ${root}/runtime/*.[ch] ${root}/runtime/cuda/*.[ch] ${root}/driver/library/c/*.[ch])
  set(entries "")
  foreach(source IN LISTS sources)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/${source})
    file(READ ${root}/${source} text)
    string(APPEND entries "{\"${source}\", R\"tenon(${text})tenon\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT c_sources.cpp @ONLY CONTENT [[
#include "driver/library/sources.h"

const std::map<std::string_view, std::string_view>& tenon::library::c_sources() {
  static const std::map<std::string_view, std::string_view> kSources = {@entries@};
  return kSources;
}
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/c_sources.cpp)
endfunction()
