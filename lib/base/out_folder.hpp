#pragma once

#include <filesystem>
#include <string_view>

namespace moebench {

/// Makes the folder that `option` names. Throws InputError unless files can be written in it.
void require_writable_folder(const std::filesystem::path& folder, std::string_view option);

}  // namespace moebench
