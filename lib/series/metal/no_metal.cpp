#include "series/metal/device.hpp"

namespace moebench::metal {

Found find_device() {
  return {.reason = "this program was built without Metal; build it on a Mac with Apple silicon"};
}

}  // namespace moebench::metal
