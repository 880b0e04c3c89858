# The commands that both programs have.
moebench_layer(common PUBLIC moebench_cli moebench_report)
