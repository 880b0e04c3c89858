#pragma once

// The names that `node` stores, in the form of record/keys.hpp.
// clang-format off
#define MOEBENCH_NODE_KEYS(KEY, NAMED) \
  KEY(part, axis, text, "", "the NUMA node, GPU or port that was checked, on the host in `node`") \
  KEY(moment, axis, text, "", "whether a part's state was read before or after the tests") \
  NAMED(identity, "is.", axis, text, "", "a part's model, driver or firmware") \
  NAMED(reading, "reading.", fact, real, "", "a part's state, or one of its error counters") \
  KEY(work, fact, real, "", "the bytes or operations in a sample of a node's check") \
  KEY(nominal_rate, fact, real, "", "those of a second, by the maker's figures") \
  KEY(cpu_sharers, fact, real, "", "hosts of the run that took turns on the same CPUs") \
  KEY(wrong_samples, fact, real, "", "samples whose check failed") \
  KEY(cpu_us, series, real, "us", "processor time of the busiest thread") \
  KEY(burn_in_us, series, real, "us", "the median time in each stretch of a burn-in")
// clang-format on
