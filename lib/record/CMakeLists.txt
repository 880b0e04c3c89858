moebench_layer(record
  PUBLIC moebench_core
  PRIVATE HDF5::HDF5)
