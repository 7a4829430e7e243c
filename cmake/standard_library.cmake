# Builds the modules in std/ into `target`, as the definition of lang::standard_library().
function(tenon_embed_standard_library target)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/std/*.tn)
  set(entries "")
  foreach(module IN LISTS modules)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${module})
    file(READ ${PROJECT_SOURCE_DIR}/${module} text)
    string(APPEND entries "{\"${module}\", R\"tenon(${text})tenon\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT standard_library.cpp @ONLY CONTENT [[
#include "lang/program.h"

const std::map<std::string_view, std::string_view>& tenon::lang::standard_library() {
  static const std::map<std::string_view, std::string_view> kModules = {@entries@};
  return kModules;
}
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/standard_library.cpp)
endfunction()
