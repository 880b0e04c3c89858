moebench_layer(watchdog
  PUBLIC moebench_core
  PRIVATE moebench_record Threads::Threads)
