moebench_layer(tools/compare PUBLIC moebench_report)
