# Builds the Python that `tenon emit torch` and `triton` copy from into `target`, as the definition of
# torch::python_source().
function(tenon_embed_python_sources target)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/*/python/*.py)
  set(entries "")
  foreach(source IN LISTS sources)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(READ ${source} text)
    get_filename_component(name ${source} NAME)
    string(APPEND entries "{\"${name}\", R\"tenon(${text})tenon\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT python_sources.cpp @ONLY CONTENT [[
#include <map>

#include "backend/torch/python_sources.h"

std::string_view tenon::torch::python_source(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kSources = {@entries@};
  return kSources.at(name);
}
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/python_sources.cpp)
endfunction()
