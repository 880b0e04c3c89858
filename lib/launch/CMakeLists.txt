moebench_layer(launch
  PUBLIC moebench_record moebench_topology moebench_transport)
