// What becomes of a call whose last bits could vary, in a host that is set to repeat exactly.
#pragma once

#include <string>

#include <opwright/call/services.hpp>

OPWRIGHT_BEGIN_DETAIL

/// One CPU thread adds its terms in one order. A GPU has no such way.
inline void keep_deterministic(Frame& frame, Services& services) {
  if (services.device().runs_shaders || !frame.kernel().has(OPWRIGHT_KERNEL_UNORDERED)) return;
  const Services::Varying varying = services.varying_calls();
  if (varying == Services::Varying::runs) return;
  if (!services.device().has_stream) return frame.keep_to_one_thread();
  const std::string message =
      concat({"it has no deterministic kernel for ", services.device().name,
              ", but torch.use_deterministic_algorithms(True) is set. It has a summed tensor of "
              "floats, or its file uses atomic_add, atomic_max or atomic_min"});
  if (varying == Services::Varying::is_refused) fail({message});
  services.warn(named_error(frame.op(), message));
}

OPWRIGHT_END_DETAIL
