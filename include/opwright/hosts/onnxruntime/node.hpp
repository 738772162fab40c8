// One node of a session.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <opwright/call/values.hpp>
#include <opwright/hosts/onnxruntime/attributes.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace ort {

/// The GPU of a node that the CUDA provider runs.
struct Gpu {
  Gpu(const Api& api, const OrtKernelInfo* node) : allocator(nullptr, api.ReleaseAllocator) {
    OrtAllocator* found = nullptr;
    api.check(api.KernelInfoGetAllocator(node, kDeviceMemory, &found));
    allocator.reset(found);
    api.check(api.AllocatorGetInfo(found, &memory));
    api.check(api.MemoryInfoGetId(memory, &index));
  }

  Owned<OrtAllocator> allocator;
  const OrtMemoryInfo* memory = nullptr;
  int index = 0;
};

/// All that is known when the session is created. Runs on several threads share it.
struct Node {
  /// Where an argument comes from.
  struct Argument {
    size_t input = kNone;
    Value attribute;            // If it is no input.
    opwright_value constant{};  // The attribute, as a kernel takes it.
  };

  Node(const Api& runtime, const Op& described, const Kernel& kernel, const OrtKernelInfo* info)
      : api(runtime),
        op(described),
        device(device_called(kernel.device)),
        layout(op),
        arguments(op.arguments.size()) {
    const Attributes attributes(api, info);
    attributes.check_version();
    attributes.check_single_inputs(layout.single_inputs);
    find_inputs(info);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Param& param = op.arguments[i];
      if (param.type.holds_tensors()) continue;
      std::optional<Value> found = attributes.find(param);
      if (arguments[i].input == kNone) {
        if (!found) attributes.refuse_misspelt(op, param);
        arguments[i].attribute = found ? std::move(*found) : omitted_argument(param);
        arguments[i].constant = lists.from(arguments[i].attribute);
      } else if (found) {
        fail({param.name, " is both an input and an attribute"});
      }
    }
    if (device.has_stream) gpu.emplace(api, info);
  }

  void find_inputs(const OrtKernelInfo* info) {
    size_t count = 0;
    api.check(api.KernelInfo_GetInputCount(info, &count));
    length = layout.list_length(count);
    for (size_t i = 0; i < std::min(count, layout.single_inputs); ++i) {
      size_t terminated_size = 0;
      api.check(api.KernelInfo_GetInputName(info, i, nullptr, &terminated_size));
      if (terminated_size > 1) arguments[layout.inputs[i]].input = i;
    }
  }

  const Api& api;
  const Op& op;
  DeviceKind device;
  NodeLayout layout;
  size_t length = 0;  // Of each list of tensors.
  std::vector<Argument> arguments;
  ValueStore lists;
  std::optional<Gpu> gpu;
};

}  // namespace ort
OPWRIGHT_END_DETAIL
