moebench_layer(ab PUBLIC moebench_core)
