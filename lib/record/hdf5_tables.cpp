#include "record/hdf5_tables.hpp"

#include <hdf5.h>

#include <algorithm>
#include <cstring>

#include "base/blocks.hpp"
#include "base/error.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

constexpr std::size_t number_bytes = 8;
constexpr std::size_t chunk_bytes = 256 * kib;

#ifdef H5_HAVE_PARALLEL
// Started after MPI, a parallel HDF5 calls it, and crashes if it was built for another MPI.
[[maybe_unused]] const herr_t started_before_mpi = H5open();
#endif

template <class Result>
Result check(Result result, std::string_view action) {
  if (result < 0) throw InputError("HDF5 cannot {}", action);
  return result;
}

std::size_t width_of(const Column& column) {
  const auto* strings = std::get_if<Strings>(&column);
  if (strings == nullptr) return number_bytes;
  std::size_t width = 1;
  for (const std::string& text : *strings) width = std::max(width, text.size());
  return width;
}

/// Fixed-width strings read several times faster than HDF5's variable-length ones.
hid_t make_type(const Column& column, std::size_t width) {
  if (std::holds_alternative<Integers>(column)) return H5Tcopy(H5T_NATIVE_INT64);
  if (std::holds_alternative<Reals>(column)) return H5Tcopy(H5T_NATIVE_DOUBLE);
  const hid_t type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, width);
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return type;
}

void put(char* field, const std::string& text) { text.copy(field, text.size()); }
void put(char* field, auto number) { std::memcpy(field, &number, sizeof number); }

void get(const char* field, std::size_t width, std::string& text) {
  text.assign(field, strnlen(field, width));
}
void get(const char* field, std::size_t /*width*/, auto& number) {
  std::memcpy(&number, field, sizeof number);
}

/// Has HDF5 read and write `image` where it is. By default it makes three copies to open one.
H5FD_file_image_callbacks_t lending(std::string& image) {
  using Operation = H5FD_file_image_op_t;
  return {.image_malloc = [](std::size_t, Operation, void* lent) -> void* {
            return static_cast<std::string*>(lent)->data();
          },
          .image_memcpy = [](void* to, const void* from, std::size_t, Operation,
                             void*) { return to == from ? to : nullptr; },
          .image_realloc = [](void*, std::size_t size, Operation, void* lent) -> void* {
            static_cast<std::string*>(lent)->resize(size);
            return static_cast<std::string*>(lent)->data();
          },
          .image_free = [](void*, Operation, void*) -> herr_t { return 0; },
          .udata_copy = [](void* lent) { return lent; },
          .udata_free = [](void*) -> herr_t { return 0; },
          .udata = &image};
}

/// Stores the rows in chunks with a checksum each. Only the last chunk is padded, and hardly.
void add_checksums(hid_t creation, hsize_t rows, std::size_t row_bytes, std::string_view action) {
  const hsize_t chunks = std::max<std::size_t>(ceil_div(rows * row_bytes, chunk_bytes), 1);
  const hsize_t chunk_rows = ceil_div(rows, chunks);
  check(H5Pset_chunk(creation, 1, &chunk_rows), action);
  check(H5Pset_fletcher32(creation), action);
}

}  // namespace

class Hdf5Tables::Handle {
 public:
  Handle(hid_t id, std::string_view action) : id_(check(id, action)) {}
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

Hdf5Tables::Hdf5Tables(std::string image) : image_(std::move(image)) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), "start");
  check(H5Pset_fapl_core(access, 64 * kib, false), "keep a file in memory");
  // HDF5 wants a name that is unique among open files and that no real file can have.
  const std::string name = fmt::format("/dev/null/{}", static_cast<const void*>(this));
  H5FD_file_image_callbacks_t callbacks = lending(image_);
  check(H5Pset_file_image_callbacks(access, &callbacks), "keep a file in memory");
  if (image_.empty()) {
    const char* action = "create a file";
    const Handle creation(H5Pcreate(H5P_FILE_CREATE), action);
    check(H5Pset_obj_track_times(creation, false), action);
    // The first format in which all metadata has checksums, the indexes of chunks too.
    check(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110), action);
    file_ =
        std::make_unique<Handle>(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, creation, access), action);
    return;
  }
  check(H5Pset_file_image(access, image_.data(), image_.size()), "take the file");
  file_ = std::make_unique<Handle>(H5Fopen(name.c_str(), H5F_ACC_RDONLY, access), "open it");
}

Hdf5Tables::~Hdf5Tables() = default;

void Hdf5Tables::set_attribute(const char* name, std::int64_t value) {
  const Handle space(H5Screate(H5S_SCALAR), "create a space");
  const Handle attribute(H5Acreate2(*file_, name, H5T_STD_I64LE, space, H5P_DEFAULT, H5P_DEFAULT),
                         "create an attribute");
  check(H5Awrite(attribute, H5T_NATIVE_INT64, &value), "write an attribute");
}

std::int64_t Hdf5Tables::attribute(const char* name) const {
  const std::string action = fmt::format("read the attribute '{}'", name);
  const Handle attribute(H5Aopen(*file_, name, H5P_DEFAULT), action);
  const Handle space(H5Aget_space(attribute), action);
  std::int64_t value = 0;
  check(
      H5Sget_simple_extent_npoints(space) == 1 ? H5Aread(attribute, H5T_NATIVE_INT64, &value) : -1,
      action);
  return value;
}

void Hdf5Tables::write(const char* name, const Columns& columns) {
  const std::string action = fmt::format("write the table '{}'", name);
  const hsize_t rows = std::visit([](const auto& all) { return all.size(); }, columns.at(0).second);
  std::size_t row_bytes = 0;
  for (const auto& column : columns) row_bytes += width_of(column.second);
  const Handle type(H5Tcreate(H5T_COMPOUND, row_bytes), action);
  std::string packed(rows * row_bytes, '\0');
  std::size_t offset = 0;
  for (const auto& [label, column] : columns) {
    const std::size_t width = width_of(column);
    check(H5Tinsert(type, label.c_str(), offset, Handle(make_type(column, width), action)), action);
    std::visit(
        [&](const auto& all) {
          for (std::size_t row = 0; row < rows; ++row)
            put(&packed[row * row_bytes + offset], all.at(row));
        },
        column);
    offset += width;
  }
  const Handle space(H5Screate_simple(1, &rows, nullptr), action);
  // Without a time stamp, the same tables give the same bytes.
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE), action);
  check(H5Pset_obj_track_times(creation, false), action);
  if (rows > 0) add_checksums(creation, rows, row_bytes, action);
  const Handle table(H5Dcreate2(*file_, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT),
                     action);
  if (rows > 0) check(H5Dwrite(table, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, packed.data()), action);
}

Columns Hdf5Tables::read(const char* name) const {
  const std::string action = fmt::format("read the table '{}'", name);
  const Handle table(H5Dopen2(*file_, name, H5P_DEFAULT), action);
  const Handle type(H5Dget_type(table), action);
  const Handle space(H5Dget_space(table), action);
  const auto rows = static_cast<std::size_t>(check(H5Sget_simple_extent_npoints(space), action));
  const std::size_t row_bytes = H5Tget_size(type);
  // A damaged count must not become an allocation; the margin admits a recompressed file.
  if (row_bytes == 0 || rows > 1000 * image_.size() / row_bytes) check(-1, action);
  std::string packed(rows * row_bytes, '\0');
  if (rows > 0) check(H5Dread(table, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, packed.data()), action);

  Columns columns;
  const auto members = static_cast<unsigned>(check(H5Tget_nmembers(type), action));
  for (unsigned i = 0; i < members; ++i) {
    const Handle member(H5Tget_member_type(type, i), action);
    const std::size_t offset = H5Tget_member_offset(type, i);
    const std::size_t width = H5Tget_size(member);
    if (offset > row_bytes || width > row_bytes - offset) check(-1, action);
    Column column;
    if (H5Tequal(member, H5T_NATIVE_INT64) > 0) {
      column = Integers(rows);
    } else if (H5Tequal(member, H5T_NATIVE_DOUBLE) > 0) {
      column = Reals(rows);
    } else if (H5Tget_class(member) == H5T_STRING && H5Tis_variable_str(member) == 0) {
      column = Strings(rows);
    } else {
      continue;
    }
    std::visit(
        [&](auto& all) {
          for (std::size_t row = 0; row < rows; ++row)
            get(&packed[row * row_bytes + offset], width, all[row]);
        },
        column);
    const std::unique_ptr<char, herr_t (*)(void*)> label(H5Tget_member_name(type, i),
                                                         H5free_memory);
    columns.emplace_back(label ? label.get() : "", std::move(column));
  }
  return columns;
}

std::string Hdf5Tables::image() {
  check(H5Fflush(*file_, H5F_SCOPE_LOCAL), "finish the file");
  const auto size = check(H5Fget_file_image(*file_, nullptr, 0), "finish the file");
  // HDF5's own copy of an open file has a wrong checksum in its superblock.
  file_.reset();
  image_.resize(static_cast<std::size_t>(size));
  return std::move(image_);
}

}  // namespace moebench
