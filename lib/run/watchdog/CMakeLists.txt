moebench_layer(run/watchdog
  PUBLIC moebench_text
  PRIVATE moebench_record Threads::Threads)
