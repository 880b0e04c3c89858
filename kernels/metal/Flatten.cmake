# cmake -DSOURCES=<files, the included first> -DOUTPUT=<file> -P Flatten.cmake
set(all "")
foreach(source IN LISTS SOURCES)
  file(READ "${source}" text)
  # The lines stay, empty, so that the compiler's messages name the right ones.
  string(REGEX REPLACE "#pragma once|#include \"[^\"]*\"" "" text "${text}")
  get_filename_component(name "${source}" NAME)
  string(APPEND all "#line 1 \"${name}\"\n${text}")
endforeach()
file(WRITE "${OUTPUT}" "${all}")
