// Checks which memory a kernel writes to, and that it honours the layout of its inputs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/hosts/torch/run/aliases.hpp>
#include <opwright/testing/guarded_call.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// How a call with these marks differs from one without, or nothing.
inline std::string effect_of(const Marks& marks, const Subject& subject, const Stack& arguments,
                             const Outcome& expected) {
  const Outcome got = run_guarded(subject, arguments, marks);
  std::string text = difference(got, expected, subject.tolerance);
  if (text.empty() || subject.device_of(arguments).is_cpu()) return text;
  // On a GPU, atomics may hand out slots in another order each time.
  return difference(sorted(got), sorted(expected), subject.tolerance).empty() ? "" : text;
}

inline void check_reads(const Subject& subject, const Stack& arguments) {
  GuardedCall plain(subject, arguments);
  const Outcome expected = plain.run();
  const auto difference_with = [&](const Marks& marks) {
    return effect_of(marks, subject, arguments, expected);
  };
  // If two equal calls differ too, the guards are not the cause.
  if (difference_with({.guards = true}).empty() || !difference_with({}).empty()) return;
  for (const std::string& name : plain.names()) {
    const std::string text = difference_with({.guards_of = name});
    if (text.empty()) continue;
    throw Fault{concat({"the kernel reads outside ", name, ". With other values there, ", text})};
  }
  throw Fault{"the kernel reads outside its tensors"};
}

inline void check_bounds(const Subject& subject, const Stack& arguments) {
  check_reads(subject, arguments);
  // Every run looks for writes, but `out[n] = 2 * x[n]` puts a zero on a zero, and a NaN on a NaN.
  run_guarded(subject, arguments, {.numbered_guards = true});
}

inline void check_unwritten(const Subject& subject, const Stack& arguments) {
  const Outcome expected = run_guarded(subject, arguments);
  const std::string text = effect_of({.contents = true}, subject, arguments, expected);
  if (text.empty()) return;
  const std::string by_chance = effect_of({}, subject, arguments, expected);
  if (!by_chance.empty()) throw Fault{"in the second of two equal calls, " + by_chance};
  throw Fault{"an output depends on what its memory or scratch memory held before the call, " +
              text};
}

inline void check_rows(const Subject& subject, const Stack& arguments) {
  try {
    GuardedCall(subject, arguments, {}, /*checks_rows=*/true).run();
  } catch (const KernelFault& fault) {
    throw Fault{fault.what()};
  }
}

/// On a GPU, the body of a kernel runs on the CPU, and only its loops reach the tensors.
inline void check_loops(const Subject& subject, const Stack& arguments) {
  const Kernel* kernel = subject.kernel_for(arguments, kCpu.name);
  if (!kernel->has(OPWRIGHT_KERNEL_EVERY_DEVICE)) return;
  GuardedCall plain(subject, arguments);
  const Outcome expected = plain.run();
  const bool is_for_gpu = kernel->has(OPWRIGHT_KERNEL_IN_GPU_FILE);
  if (is_for_gpu && plain.has_captured_an_object()) throw Fault{kCapturesObject};
  if (!is_for_gpu && !plain.has_looped()) return;
  for (const std::string& name : plain.names()) {
    bool differs = true;
    try {
      differs = !effect_of({.between_loops = name}, subject, arguments, expected).empty();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a `ctx.check` has seen the marks.
    }
    if (differs) throw Fault{concat({"the body reads an element of ", name, kOutsideLoopAdvice})};
  }
}

inline void check_inputs_stay(const Subject& subject, const Stack& given) {
  const Stack arguments = subject.copied(given);
  subject.call_public(arguments);
  Outcome before;
  Outcome after;
  for (const size_t i : subject.self.tensors) {
    const Param& param = subject.op.arguments[i];
    if (param.mutated) continue;
    add_outputs(before, param, param.name, given[i]);
    add_outputs(after, param, param.name, arguments[i]);
  }
  const std::string text = difference(after, before, Tolerance());
  if (!text.empty()) throw Fault{"the kernel writes to an argument that is not declared: " + text};
}

inline void check_aliases(const Subject& subject, const Stack& given) {
  const Stack arguments = subject.copied(given);
  Stack stack = arguments;
  subject.inner.callBoxed(stack);
  try {
    Aliases(subject.self, arguments.data(), Results(stack.begin(), stack.end())).refuse();
  } catch (const Error& error) {
    throw Fault{error.what()};
  }
}

inline void check_schema(const Subject& subject, const Stack& given) {
  const Op& op = subject.op;
  check_inputs_stay(subject, given);
  // A write to a copy, which the host or the kernel has made, does not show.
  const Stack contiguous = subject.mapped(given, [](const Param&, const at::Tensor& tensor) {
    return is_dense(tensor) ? tensor.contiguous() : tensor;
  });
  if (subject.text(contiguous) != subject.text(given) && !refusal(subject, contiguous)) {
    check_inputs_stay(subject, contiguous);
  }
  // The host copies the results of other ops, and PyTorch sees through a composite one.
  if (op.as_is && op.mode != Op::Mode::composite) check_aliases(subject, given);
}

inline void check_version(const Subject& subject, const Stack& given) {
  const Stack arguments = subject.copied(given);
  Outcome mutated;
  subject.add_mutated(mutated, arguments);
  std::vector<uint32_t> before;
  for (const Output& each : mutated) before.push_back(version_of(each.tensor));
  subject.call_public(arguments);
  for (size_t i = 0; i < mutated.size(); ++i) {
    if (version_of(mutated[i].tensor) != before[i]) continue;
    throw Fault{
        concat({"it mutates ", mutated[i].name,
                " and leaves its version counter, so autograd would not notice the write"})};
  }
}

/// A copy of the arguments with one in another layout. None if it cannot have that, or has it.
inline std::optional<Stack> with_layout(const Subject& subject, const Stack& given,
                                        const Param& param, std::string_view layout) {
  bool differs = false;
  Stack arguments = subject.copied(given);
  arguments[param.index] = map_tensors(arguments[param.index], [&](const at::Tensor& tensor) {
    if (!is_dense(tensor)) return tensor;
    // Integers may be offsets or lengths, which make sense only as they were given.
    const bool are_indices =
        c10::isIntegralType(tensor.scalar_type(), false) && tensor.itemsize() > 1;
    if (layout == "expanded" && (param.mutated || (are_indices && subject.has_samples)))
      return tensor;
    at::Tensor other = in_layout(layout, tensor);
    differs = differs || other.strides() != tensor.strides() ||
              other.storage_offset() != tensor.storage_offset();
    return other;
  });
  return differs ? std::optional(arguments) : std::nullopt;
}

/// Calls `visit(arguments, param, layout)` with one argument at a time in each other layout.
/// Returns those that the op refuses, which is no fault.
template <class Visit>
std::string for_each_layout(const Subject& subject, const Stack& given, const Visit& visit) {
  std::string refused;
  for (const size_t i : subject.self.tensors) {
    const Param& param = subject.op.arguments[i];
    for (const std::string_view layout : kLayouts) {
      const std::optional<Stack> arguments = with_layout(subject, given, param, layout);
      if (!arguments) continue;
      const std::string situation = concat({"with ", param.name, " ", layout, ", "});
      try {
        if (refusal(subject, *arguments)) {
          append_item(refused, {param.name, " ", layout});
        } else {
          visit(*arguments, param, layout);
        }
      } catch (const Fault& fault) {
        throw Fault{situation + fault.what()};
      } catch (const std::exception& error) {
        if (!is_lost(subject.device_of(given))) throw;
        throw Fault{situation + "the device fails: " + message_of(error)};
      }
    }
  }
  return refused;
}

inline void check_layout(const Subject& subject, const Stack& given) {
  const Outcome as_given = subject.run(given);
  const auto compare = [&](const Stack& arguments, const Param& param, std::string_view layout) {
    Outcome expected = as_given;
    if (layout == "expanded") {
      const Stack written_out =
          with_layout(subject, arguments, param, "contiguous").value_or(arguments);
      if (refusal(subject, written_out)) return;
      expected = subject.run(written_out);
    }
    const std::string text = difference(subject.call(arguments), expected, subject.tolerance);
    if (!text.empty()) throw Fault{text};
  };
  const std::string refused = for_each_layout(subject, given, compare);
  if (!refused.empty()) throw Skip{"the op refuses " + refused};
}

}  // namespace harness
OPWRIGHT_END_DETAIL
