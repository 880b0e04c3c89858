moebench_layer(run/launch
  PUBLIC moebench_record moebench_topology moebench_transport)
