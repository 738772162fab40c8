// The one table of devices. Each host maps from it by name.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// The devices that a portable kernel can be compiled for.
enum class Device : uint8_t { cpu, cuda };

OPWRIGHT_END_NAMESPACE

OPWRIGHT_BEGIN_DETAIL

struct DeviceKind {
  std::string_view name;             // As in a library's options, and PyTorch's dispatch key.
  std::optional<Device> compiled{};  // If C++ kernels are compiled for it.
  bool has_stream = false;           // Work is queued, and the CPU cannot read its memory.
  bool runs_shaders = false;         // It runs an op's Metal source, on contiguous tensors.
};

inline constexpr DeviceKind kCpu{.name = "CPU", .compiled = Device::cpu};
inline constexpr DeviceKind kCuda{.name = "CUDA", .compiled = Device::cuda, .has_stream = true};
inline constexpr DeviceKind kMps{.name = "MPS", .has_stream = true, .runs_shaders = true};
inline constexpr std::array kDevices{kCpu, kCuda, kMps};

/// The device of a kernel that is an op's fake.
inline constexpr std::string_view kFakeDevice = "Meta";

/// A device that is not in the table has only its name.
constexpr DeviceKind device_called(std::string_view name) {
  for (const DeviceKind& device : kDevices) {
    if (device.name == name) return device;
  }
  return {name};
}

constexpr std::string_view name_of(Device compiled) {
  for (const DeviceKind& device : kDevices) {
    if (device.compiled == compiled) return device.name;
  }
  return {};
}

OPWRIGHT_END_DETAIL
