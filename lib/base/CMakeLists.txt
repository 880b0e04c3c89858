moebench_layer(base PUBLIC fmt::fmt PRIVATE Threads::Threads)
# Of the library's headers, every layer may use moebench/types.hpp.
target_include_directories(moebench_base PUBLIC ../comm/api)
# Only its macros, so the installed library does not need ICU.
target_include_directories(moebench_base SYSTEM PRIVATE ${icu_INCLUDE_DIRS})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
  "MOEBENCH_VERSION=\"${PROJECT_VERSION}\";MOEBENCH_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
