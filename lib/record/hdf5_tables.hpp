#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace moebench {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Strings = std::vector<std::string>;
using Column = std::variant<Integers, Reals, Strings>;
/// Named columns of equal length.
using Columns = std::vector<std::pair<std::string, Column>>;

/// An HDF5 file of flat tables and integer attributes, held in memory. HDF5 thus never meets a
/// full disk, from which it does not recover, nor asks for a lock, which cluster file systems
/// often refuse. A new file has checksums on all that is read of it. Failures throw InputError with
/// the cause, for the caller to add the file's name.
class Hdf5Tables {
 public:
  /// Without an image, a new file.
  explicit Hdf5Tables(std::string image = {});
  ~Hdf5Tables();
  Hdf5Tables(const Hdf5Tables&) = delete;
  Hdf5Tables& operator=(const Hdf5Tables&) = delete;

  void set_attribute(const char* name, std::int64_t value);
  std::int64_t attribute(const char* name) const;
  void write(const char* name, const Columns& columns);
  Columns read(const char* name) const;
  /// Closes a new file, and gives its bytes.
  std::string image();

 private:
  class Handle;
  /// Where HDF5 has the file.
  std::string image_;
  std::unique_ptr<Handle> file_;
};

}  // namespace moebench
