#include "comm/api/route.hpp"

namespace moebench {

RouteType nccl_ep_route() {
  return {{.name = "nccl-ep", .on_gpu = true, .on_request = true},
          // NOLINTNEXTLINE(performance-unnecessary-value-param)
          [](RouteSetup /*setup*/) -> std::shared_ptr<Route> {
            throw Refusal(
                "this moebench was built without NCCL EP; build it with CUDA, and with "
                "NCCL_EP_HOME set to NCCL EP's prefix");
          }};
}

}  // namespace moebench
