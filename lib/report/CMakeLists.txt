file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
moebench_layer(report SOURCES ${sources}
  PUBLIC moebench_text moebench_record moebench_diagnose moebench_predict)
