moebench_layer(tools/ab PUBLIC moebench_text)
