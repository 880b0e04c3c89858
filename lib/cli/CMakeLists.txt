moebench_layer(cli PUBLIC moebench_text PRIVATE CLI11::CLI11)
