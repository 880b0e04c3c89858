moebench_layer(cli PUBLIC moebench_core PRIVATE CLI11::CLI11)
# The parser runs once and is slow to optimise. At -O0 its std::string code would win at link time.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS
  "MOEBENCH_VERSION=\"${PROJECT_VERSION}\"")
