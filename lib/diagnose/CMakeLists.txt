file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
moebench_layer(diagnose SOURCES ${sources} PUBLIC moebench_record moebench_text)
