// Simulated GPUs under PyTorch's real dispatch keys: two CUDA devices and one MPS device.
//
// Link the target simulated_devices, or load it into Python and move tensors with
// torch.ops.simulated.to(tensor, "cuda:1"). Their memory is the CPU's, so a kernel for them is
// plain C++. Tensors can be made, filled, viewed, copied and converted, and little else.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <cstdint>

namespace simulated {

/// False where PyTorch has a real back end for `type`, which is then left alone.
bool is_simulated(c10::DeviceType type);

/// What stands for the cudaStream_t of a stream. It differs by device and by stream.
void* handle_of(c10::Stream stream);

/// The device that an address was allocated on, or the CPU.
c10::Device device_of(const void* address);

/// How often anything has waited for a device or a stream.
int64_t synchronizations();

/// What a launch on a stream implies. Copies on the stream from PyTorch's pool wait for this.
void run_earlier_work(void* stream);

/// Whether a graph captures every stream.
void set_capturing(bool is_capturing);

/// Whether each wait for a device throws, as after a fault in a kernel.
void set_lost(bool is_lost);

}  // namespace simulated
