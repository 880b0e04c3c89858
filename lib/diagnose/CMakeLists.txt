moebench_layer(diagnose PUBLIC moebench_record)
