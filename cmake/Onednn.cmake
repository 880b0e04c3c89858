# Finds oneDNN, which `layer` multiplies with on the host, and sets MOEBENCH_HAVE_ONEDNN.
# Its own CMake package is not used, since Debian's asks for OpenCL's headers.
set(MOEBENCH_ONEDNN AUTO CACHE STRING "Run layer's experts on the host: AUTO (where found), ON or OFF")
set_property(CACHE MOEBENCH_ONEDNN PROPERTY STRINGS AUTO ON OFF)
set(MOEBENCH_HAVE_ONEDNN FALSE)
if(NOT MOEBENCH_ONEDNN)
  return()
endif()

find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.hpp HINTS ENV DNNLROOT PATH_SUFFIXES include)
find_library(ONEDNN_LIBRARY dnnl HINTS ENV DNNLROOT PATH_SUFFIXES lib lib64)
set(moebench_onednn_threads "")
if(ONEDNN_INCLUDE_DIR AND ONEDNN_LIBRARY)
  find_package(OpenMP QUIET COMPONENTS CXX)
  # With another runtime it would start threads that are neither counted nor pinned.
  file(STRINGS "${ONEDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_config.h" moebench_onednn_threads
       REGEX "define DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_OMP")
endif()
if(moebench_onednn_threads AND OpenMP_CXX_FOUND)
  set(MOEBENCH_HAVE_ONEDNN TRUE)
  return()
endif()
string(TOUPPER "${MOEBENCH_ONEDNN}" moebench_onednn_choice)
set(moebench_level FATAL_ERROR)
if(moebench_onednn_choice STREQUAL "AUTO")
  set(moebench_level STATUS)
endif()
message(${moebench_level} "`layer` on the host needs OpenMP and a oneDNN that was built for it; "
                          "add its prefix to CMAKE_PREFIX_PATH")
