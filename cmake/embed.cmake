# Builds the files that match the patterns after GLOB into `target`, as text. The C++ function FUNCTION, which HEADER
# declares, gives them by their paths under ROOT.
function(tenon_embed target)
  cmake_parse_arguments(PARSE_ARGV 1 embed "" "FUNCTION;HEADER;ROOT" GLOB)
  list(TRANSFORM embed_GLOB PREPEND ${embed_ROOT}/)
  file(GLOB paths CONFIGURE_DEPENDS RELATIVE ${embed_ROOT} ${embed_GLOB})
  set(entries "")
  foreach(path IN LISTS paths)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embed_ROOT}/${path})
    file(READ ${embed_ROOT}/${path} text)
    string(APPEND entries "{\"${path}\", R\"tenon(${text})tenon\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${target}_files.cpp @ONLY CONTENT [[
#include "@embed_HEADER@"

const std::map<std::string_view, std::string_view>& @embed_FUNCTION@() {
  static const std::map<std::string_view, std::string_view> kFiles = {@entries@};
  return kFiles;
}
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}_files.cpp)
endfunction()
