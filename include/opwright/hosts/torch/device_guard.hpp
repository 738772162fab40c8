// Makes the device of a call the current one.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Like c10::DeviceGuard, which would compile a wrapper around every function of a back end.
class DeviceGuard {
 public:
  OPWRIGHT_GLUE explicit DeviceGuard(c10::Device device)
      : backend_(*c10::impl::getDeviceGuardImpl(device.type())),
        original_(device.has_index() ? backend_.exchangeDevice(device) : backend_.getDevice()) {}
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() { backend_.uncheckedSetDevice(original_); }

 private:
  const c10::impl::DeviceGuardImplInterface& backend_;
  c10::Device original_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
