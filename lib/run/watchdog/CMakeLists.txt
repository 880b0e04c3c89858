moebench_layer(run/watchdog
  PUBLIC moebench_text moebench_launcher
  PRIVATE moebench_record Threads::Threads)
