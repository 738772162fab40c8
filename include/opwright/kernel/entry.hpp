// The C entry point of a portable kernel: it rebuilds the typed arguments and catches exceptions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <exception>
#include <type_traits>
#include <utility>

#include <opwright/abi.h>
#include <opwright/kernel/context.hpp>
#include <opwright/kernel/variables.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Stores the exception that is being handled, and returns the status for it.
OPWRIGHT_OUT_OF_LINE inline int report_exception(opwright_error& report) noexcept {
  const char* message = "the kernel threw something that is not a std::exception";
  int status = 1;
  report.param = -1;
  try {
    throw;
  } catch (const ArgumentError& error) {
    report.param = static_cast<int64_t>(error.position());
    message = error.what();
  } catch (const KernelFault& error) {
    status = OPWRIGHT_KERNEL_FAULT;
    message = error.what();
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the message above stands.
  }
  // The caller's handler keeps the exception, and so its message, alive.
  std::snprintf(report.message, sizeof(report.message), "%s", message);
  if (std::strlen(message) >= sizeof(report.message)) {
    // Cut between characters: Python cannot decode half of one.
    size_t end = sizeof(report.message) - 1;
    while (end > 0 && (static_cast<unsigned char>(message[end]) & 0xC0U) == 0x80U) --end;
    report.message[end] = '\0';
  }
  return status;
}

/// Whether the body of `Kernel` is written for GPUs too, whichever compiler reads it.
template <class Kernel>
concept ForEveryDevice = Kernel::kIsForEveryDevice;

template <class Kernel>
concept InGpuFile = is_gpu_file(Kernel::file);

/// Lasts as long as the body of a kernel.
template <class Kernel, Device Where>
class BodyScope {
 public:
  explicit BodyScope(const opwright_host& host)
      : notice_(host, OPWRIGHT_BODY_BEGINS, OPWRIGHT_BODY_ENDS) {}

 private:
  LoopNotice notice_;
#ifdef OPWRIGHT_DEBUG
  mutable BodyWatch watch_{ForEveryDevice<Kernel> || Where != Device::cpu,
                           InGpuFile<Kernel> || Where != Device::cpu};
#endif
};

/// `Kernel` compiled for one device, and one TypeList with a type for each of its variables.
template <class Kernel, class Choice, Device Where, class Params>
struct EntryPoint;

template <class Kernel, class T, class... Ts, Device Where, class... Ps>
struct EntryPoint<Kernel, TypeList<T, Ts...>, Where, TypeList<Ps...>> {
  static_assert(kFitsSignature<Kernel, TypeList<Ps...>>,
                "opwright: an op has one schema, so only the types of views can depend on T. Take "
                "a double or int64_t, and convert it in the body");

  static constexpr std::array<uint8_t, sizeof...(Ps)> dtypes{
      view_dtype<std::remove_cvref_t<Ps>>()...};
  static_assert(((!HoldsViews<std::remove_cvref_t<Ps>> ||
                  view_dtype<std::remove_cvref_t<Ps>>() != OPWRIGHT_NO_DTYPE) &&
                 ...),
                "opwright: the parts of a complex are float or double");

  static constexpr std::array<size_t, sizeof...(Ps)> kRanks{
      view_rank<std::remove_cvref_t<Ps>>()...};
  static constexpr bool kHasSums = (HoldsSums<std::remove_cvref_t<Ps>> || ...);

  template <size_t... I>
  static void call([[maybe_unused]] const opwright_value* values, const opwright_host& host,
                   std::index_sequence<I...> /*positions*/) {
    const auto elements =
        static_cast<int64_t>((uint64_t{0} + ... + elements_in<std::remove_cvref_t<Ps>>(values[I])));
    const RowLength rows{values, kRanks.data(), kRanks.size()};
    const Context<Where> ctx(host, elements, &rows);
    [[maybe_unused]] const KernelArguments<Context<Where>> arguments(
        PortableSignature<Kernel>::value, values, ctx, elements);
    if constexpr (kHasSums) {
      const SummingHost summing(host);
      run_and_sum(host, Context<Where>(summing.lent(), elements, &rows),
                  arguments.template make<std::remove_cvref_t<Ps>>(I)...);
    } else {
      const BodyScope<Kernel, Where> scope(host);
      Kernel::template run<T, Ts...>(ctx, arguments.template make<std::remove_cvref_t<Ps>>(I)...);
    }
#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
    if constexpr (Where == Device::cuda) check_cuda_launch();
#endif
  }

  /// Views are trivial, so the body leaves them whole.
  template <class... Args>
  static void run_and_sum(const opwright_host& host, const Context<Where>& ctx, Args&&... args) {
    {
      const BodyScope<Kernel, Where> scope(host);
      Kernel::template run<T, Ts...>(ctx, static_cast<Args&&>(args)...);
    }
    (finish_sums(ctx, args), ...);
  }

  template <class Param>
  static constexpr bool kSumsFloats =
      HoldsSums<Param> && (is_floating(opwright_dtype{view_dtype<Param>()}) ||
                           is_complex(opwright_dtype{view_dtype<Param>()}));

  static uint32_t traits() {
    // Device code calls only what its file holds.
    using Reach = std::conditional_t<Where == Device::cpu, ThisBinary, ThisFile>;
    const bool is_unordered = (kSumsFloats<std::remove_cvref_t<Ps>> || ...) || has_atomics<Reach>;
    return (is_unordered ? uint32_t{OPWRIGHT_KERNEL_UNORDERED} : 0) |
           (ForEveryDevice<Kernel> ? uint32_t{OPWRIGHT_KERNEL_EVERY_DEVICE} : 0) |
           (InGpuFile<Kernel> ? uint32_t{OPWRIGHT_KERNEL_IN_GPU_FILE} : 0);
  }

  static int run(const opwright_value* values, const opwright_host* host,
                 opwright_error* error) noexcept {
    try {
      call(values, *host, std::index_sequence_for<Ps...>());
      return 0;
    } catch (...) {
      return report_exception(*error);
    }
  }

  static constexpr opwright_kernel value{sizeof(opwright_kernel),
                                         kIsGeneric<Kernel> ? kDType<T> : OPWRIGHT_NO_DTYPE,
                                         dtypes.data(),
                                         &run,
                                         nullptr,
                                         &traits};
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
