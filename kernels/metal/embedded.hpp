#pragma once

#include <string_view>

namespace moebench::shader {

/// All the shaders as one text, since Metal has no include path at run time.
std::string_view flattened_source();

/// The same as Apple's offline compiler left them; empty if the build had none.
std::string_view metallib();

}  // namespace moebench::shader
