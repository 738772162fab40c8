// Compiles Metal shaders and queues them on PyTorch's own encoder. It links only on macOS.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/native/mps/MetalShaderLibrary.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include <opwright/metal/shader.hpp>

OPWRIGHT_BEGIN_DETAIL

/// An op's shader, compiled for one element type.
class MetalPipeline {
 public:
  MetalPipeline(const Op& op, opwright_dtype element_type)
      : shader_(op),
        library_(shader_.source(element_type)),
        function_(library_.getKernelFunction(shader_.entry())) {}

  /// Does not wait for the GPU. `tensors` is indexed by position.
  void launch(const Frame& frame, const at::Tensor* tensors) const {
    const MetalCall call = shader_.bind(frame);
    if (call.empty()) return;
    const uint64_t group = call.group[0] * call.group[1] * call.group[2];
    if (const uint64_t most = function_->getMaxThreadsPerThreadgroup(); group > most) {
      fail({"its Metal shader has ", group, " threads in a group, and this GPU allows ", most});
    }
    // The function keeps its encoder, and from PyTorch 2.14 each thread may have its own stream.
    const std::lock_guard lock(mutex_);
    function_->runCommandBlock([&] {
      function_->startEncoding();
      for (unsigned index = 0; index < call.buffers.size(); ++index) {
        if (call.buffers[index].empty()) {
          function_->setArg(index, static_cast<const at::TensorBase&>(tensors[index]));
        } else {
          function_->setArg(index, call.buffers[index].data(), call.buffers[index].size());
        }
      }
      function_->dispatch(c10::ArrayRef<uint64_t>(call.threads),
                          c10::ArrayRef<uint64_t>(call.group));
    });
  }

 private:
  MetalShader shader_;
  at::native::mps::DynamicMetalShaderLibrary library_;
  std::shared_ptr<at::native::mps::MetalKernelFunction> function_;
  mutable std::mutex mutex_;
};

/// Compiles a shader on first use. A failure is not kept, so each call reports it.
inline const MetalPipeline& metal_pipeline(const Op& op, opwright_dtype element_type) {
  struct Cache {
    std::mutex mutex;
    std::map<std::pair<const Op*, opwright_dtype>, MetalPipeline> pipelines;
  };
  // Never destroyed: Metal may be gone by the time static objects are.
  static Cache& cache = *new Cache;
  const std::lock_guard<std::mutex> lock(cache.mutex);
  return cache.pipelines.try_emplace({&op, element_type}, op, element_type).first->second;
}

OPWRIGHT_END_DETAIL
