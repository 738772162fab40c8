// What becomes of a call whose last bits could vary, in a host that is set to repeat exactly.
#pragma once

#include <string>

#include <opwright/call/adapter.hpp>

OPWRIGHT_BEGIN_DETAIL

/// One CPU thread adds its terms in one order. A GPU has no such way.
inline void keep_deterministic(Frame& frame, Adapter& adapter) {
  if (adapter.device().runs_shaders || !frame.kernel().has(OPWRIGHT_KERNEL_UNORDERED)) return;
  const Adapter::Varying varying = adapter.varying_calls();
  if (varying == Adapter::Varying::runs) return;
  if (!adapter.device().has_stream) return frame.keep_to_one_thread();
  const std::string message =
      concat({"it has no deterministic kernel for ", adapter.device().name,
              ", but torch.use_deterministic_algorithms(True) is set. It has a summed tensor of "
              "floats, or its file adds floats with atomic_add"});
  if (varying == Adapter::Varying::is_refused) fail({message});
  adapter.warn(named_error(frame.op(), message));
}

OPWRIGHT_END_DETAIL
