moebench_layer(record
  PUBLIC moebench_text
  PRIVATE HDF5::HDF5)
