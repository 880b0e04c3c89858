moebench_layer(cli PUBLIC moebench_core PRIVATE CLI11::CLI11)
# The parser runs once and is slow to optimise. At -O0 its std::string code would win at link time.
target_compile_options(moebench_cli PRIVATE -O1)
