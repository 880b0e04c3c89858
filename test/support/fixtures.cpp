#include "support/fixtures.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/units.hpp"

namespace moebench::test {

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "moebench-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw RunError("mkdtemp: {}", system_reason());
  root_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string Scratch::write(std::string_view name, std::string_view content) const {
  replace_file(path(name), content);
  return path(name);
}

std::string Scratch::read(std::string_view name) const { return read_bytes(path(name), gib); }

std::filesystem::path source_path(std::string_view relative) {
  return std::filesystem::path(MOEBENCH_SOURCE_DIR) / relative;
}

std::filesystem::path data_path(std::string_view relative) {
  const char* chosen = std::getenv("MOEBENCH_TEST_DATA");
  return (chosen != nullptr ? chosen : source_path("../shared/data")) / relative;
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), ExitStatus::bad_input) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "the input was accepted";
  return {};
}

std::string as_utf16(std::string_view text, bool big_endian) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : text) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

std::string with_crlf(std::string_view text) {
  std::string result;
  for (const char c : text) result += c == '\n' ? std::string("\r\n") : std::string(1, c);
  return result;
}

}  // namespace moebench::test
