moebench_layer(record
  PUBLIC moebench_text
  PRIVATE moebench_hdf5)
