# Stops the configuration with the command that mends it, unless the variable named by `found` is true.
function(tenon_require found what)
  if(${found})
    return()
  endif()
  file(STRINGS ${PROJECT_SOURCE_DIR}/requirements/debian.txt packages REGEX "^[^#]")
  list(JOIN packages " " packages)
  message(FATAL_ERROR
    "Tenon needs ${what}, which was not found. On Debian 12 this installs all that it needs:\n"
    "  sudo apt-get install ${packages}\n")
endfunction()
