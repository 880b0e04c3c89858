# test/run.sh runs this folder's tests with pytest. This is for overhead.py.
add_library(python_overhead MODULE EXCLUDE_FROM_ALL overhead.cpp)
target_link_libraries(python_overhead PRIVATE moebench::comm)
set_target_properties(python_overhead PROPERTIES PREFIX "" OUTPUT_NAME overhead
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/python")
