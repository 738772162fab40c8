// Checks the fake against the kernel.
#pragma once

#include <ATen/ops/empty_strided.h>

#include <cstddef>
#include <exception>
#include <string>
#include <string_view>

#include <opwright/testing/memory_checks.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// The dtype, the sizes, and the strides that matter.
inline std::string metadata_text(const at::Tensor& tensor) {
  if (!is_plain(tensor)) return c10::str(dtype_name(tensor.scalar_type()), " ", tensor.layout());
  std::string strides;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    append_item(strides,
                {tensor.size(d) > 1 && tensor.numel() > 0 ? Piece(tensor.stride(d)) : "*"});
  }
  return concat({dtype_name(tensor.scalar_type()), " ", sizes_text(tensor.sizes()),
                 " with strides [", strides, "]"});
}

/// The results of the inner op, before any is trimmed.
inline Outcome inner_results(const Subject& subject, Stack stack, c10::Device device) {
  const TorchOp& self = subject.self;
  if (self.anchored) stack.insert(stack.begin(), new_tensor({0}, at::kFloat, device));
  subject.inner.callBoxed(stack);
  Outcome outcome;
  for (size_t i = 0; i < self.inner_results.size(); ++i) {
    add_outputs(outcome, *self.inner_results[i], self.inner_results[i]->name, stack[i]);
  }
  return outcome;
}

inline void compare_with_fake(const Subject& subject, const Stack& arguments) {
  const Stack meta = subject.mapped(arguments, [](const Param&, const at::Tensor& tensor) {
    if (!is_dense(tensor)) throw Skip{"an input is no dense tensor"};
    return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(at::kMeta));
  });
  const Outcome fake = inner_results(subject, meta, at::kMeta);
  const Outcome real = inner_results(subject, arguments, subject.device_of(arguments));
  if (fake.size() != real.size()) {
    throw Fault{concat({"the fake gives ", fake.size(), " tensors, and the kernel ", real.size()})};
  }
  for (size_t i = 0; i < real.size(); ++i) {
    const std::string promised = metadata_text(fake[i].tensor);
    const std::string given = metadata_text(real[i].tensor);
    if (promised == given) continue;
    throw Fault{
        concat({"the fake's ", real[i].name, " is ", promised, ", but the kernel's is ", given})};
  }
}

inline void check_fake(const Subject& subject, const Stack& given) {
  if (subject.op.mode == Op::Mode::composite) return;
  const bool has_fake =
      subject.op.has_fake() || subject.has_kernel_for_any({c10::DispatchKey::Meta});
  if (!has_fake || subject.fake_is_placeholder) throw Skip{"the op has no fake"};
  try {
    compare_with_fake(subject, subject.copied(given));
  } catch (const Fault&) {
    throw;
  } catch (const std::exception& error) {
    // A fake in Python calls `get_ctx()` to make such a size.
    if (!subject.inner.hasTag(at::Tag::dynamic_output_shape) &&
        !subject.inner.hasTag(at::Tag::data_dependent_output) &&
        std::string_view(error.what()).find("get_ctx()") == std::string_view::npos) {
      throw;
    }
    throw Skip{"the sizes of the results depend on the data"};
  }
  // The results of other portable ops are always contiguous.
  if (subject.op.portable() && !subject.op.follows_layout()) return;
  for_each_layout(subject, given, [&](const Stack& arguments, const Param&, std::string_view) {
    compare_with_fake(subject, arguments);
  });
}

}  // namespace harness
OPWRIGHT_END_DETAIL
