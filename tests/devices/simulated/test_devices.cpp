// How ops are dispatched to GPUs, shown on simulated ones.
#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/FakeGuardImpl.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <vector>

#include <opwright/testing.hpp>

#include "simulated.hpp"

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;
using testing::AllOf, testing::HasSubstr;

// NOLINTBEGIN(readability-identifier-naming): declared here because PyTorch's header is slow.
namespace at::autocast {
void set_autocast_enabled(DeviceType device_type, bool enabled);
void set_autocast_dtype(DeviceType device_type, ScalarType dtype);
}  // namespace at::autocast
// NOLINTEND(readability-identifier-naming)

namespace {

const at::Device kCuda0(at::kCUDA, 0);
const at::Device kCuda1(at::kCUDA, 1);
const at::Device kMps(at::kMPS, 0);

/// What the last kernel saw.
struct Seen {
  std::string kernel;
  int current_device = -1;
  int device_index = -1;
  void* stream = nullptr;
  void* scratch = nullptr;
  at::Device scratch_device = at::kCPU;
} seen;

template <class Context>
void note_cuda(Context ctx, const char* kernel) {
  void* scratch = ctx.template scratch<float>(10);
  seen = {kernel,  ow::DeviceInfo(at::kCUDA).current(), ctx.device_index(), ctx.stream(),
          scratch, simulated::device_of(scratch)};
}

template <class T>
void multiply(ow::View<const T, 1> x, ow::View<const T, 1> y, ow::View<T, 1> out) {
  for (int64_t i = 0; i < out.numel(); ++i) out[i] = x[i] * y[i];
}

at::Tensor product_mps(const at::Tensor& x, const at::Tensor& y) {
  seen = {"mps"};
  return (x.cpu() * y.cpu()).to(x.device());
}

}  // namespace

OPWRIGHT_CPU_KERNEL(product, (In<T, "..."> x, In<T, "..."> y, Out<T, "..."> out)) {
  seen = {"cpu"};
  multiply<T>(x, y, out);
}

OPWRIGHT_CUDA_KERNEL(product_cuda, (In<T, "..."> x, In<T, "..."> y, Out<T, "..."> out)) {
  note_cuda(ctx, "cuda");
  ctx.check(x.numel() != 13, "unlucky size");
  multiply<T>(x, y, out);
}

OPWRIGHT_CUDA_KERNEL(product_backward, (In<T, "..."> grad_out, In<T, "..."> x, In<T, "..."> y,
                                        Out<T, "..."> grad_x, Out<T, "..."> grad_y)) {
  note_cuda(ctx, "cuda backward");
  multiply<T>(grad_out, y, grad_x);
  multiply<T>(grad_out, x, grad_y);
}

OPWRIGHT_CPU_KERNEL(cpu_only, (In<float, "..."> x, Out<float, "..."> out)) { multiply(x, x, out); }

OPWRIGHT_CPU_KERNEL(square,
                    (In<float, "..."> x, Out<float, "..."> out, [[maybe_unused]] bool wrong)) {
  multiply(x, x, out);
}

OPWRIGHT_CUDA_KERNEL(square_cuda, (In<float, "..."> x, Out<float, "..."> out, bool wrong)) {
  simulated::run_earlier_work(ctx.stream());
  multiply(x, x, out);
  if (wrong && out.numel() > 1) out[out.numel() - 1] += 1;
}

// It has no CPU kernel, and the mistake that is named.
OPWRIGHT_CUDA_KERNEL(twice, (In<double, "m n", ow::strided> x, Out<double, "m n"> out,
                             const std::string& mistake)) {
  simulated::run_earlier_work(mistake == "stream" ? nullptr : ctx.stream());
  if (mistake == "alignment" && reinterpret_cast<uintptr_t>(x.data()) % 16 != 0)
    simulated::set_lost(true);
  const bool is_flat = mistake == "strides" && x.stride(0) != 0;
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = 2 * (is_flat ? x.data()[i] : x[i]);
}

OPWRIGHT_CUDA_KERNEL(twice_backward, (In<double, "m n"> grad_out, Out<double, "m n"> grad_x,
                                      const std::string& mistake)) {
  for (int64_t i = 0; i < grad_x.numel(); ++i)
    grad_x[i] = (mistake == "gradient" ? 3 : 2) * grad_out[i];
}

// Right on the CPU. Its CUDA kernel has the mistake that is named.
OPWRIGHT_CPU_KERNEL(same, (In<float, "n"> x, Out<float, "n"> out,
                           [[maybe_unused]] const std::string& mistake)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i];
}

OPWRIGHT_CUDA_KERNEL(same_cuda,
                     (In<float, "n"> x, Out<float, "n"> out, const std::string& mistake)) {
  simulated::run_earlier_work(ctx.stream());
  const int64_t n = x.numel();
  ctx.check(mistake != "picky" || reinterpret_cast<uintptr_t>(x.data()) % 16 == 0, "unaligned");
  for (int64_t i = mistake == "unwritten" ? 1 : 0; i < n; ++i) out[i] = x[i];
  if (n == 0) return;
  if (mistake == "write") out.data()[n] = 1;
  if (mistake == "read") out[0] += x.data()[-1];
  if (mistake == "scratch") out[0] += *ctx.template scratch<float>(1);
}

// As if atomics had handed out its slots.
OPWRIGHT_CUDA_KERNEL(in_any_order, (In<float, "n"> x, Out<float, "n"> out)) {
  static int64_t first = 0;
  ++first;
  for (int64_t i = 0; i < x.numel(); ++i) out[(first + i) % x.numel()] = x[i];
}

OPWRIGHT_CPU_KERNEL(shaded, (In<T, "..."> x, Out<T, "..."> out)) { multiply<T>(x, x, out); }

OPWRIGHT_CPU_KERNEL(square_and_keep, (InOut<float, "..."> x, Out<float, "..."> before)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    before[i] = x[i];
    x[i] *= x[i];
  }
}

OPWRIGHT_CUDA_KERNEL(total, (In<float, "n"> x, Out<float, "", ow::zeroed> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) ow::atomic_add(out(), x[i]);
}

OPWRIGHT_OP(which_kernel, (const at::Tensor& x) -> std::string) { return "body on " + x.device().str(); }

OPWRIGHT_OP(places, (const at::Tensor& x, const at::Tensor& lengths, const at::Tensor& scale) -> std::string) {
  return x.device().str() + " " + lengths.device().str() + " " + scale.device().str();
}

OPWRIGHT_LIBRARY(devices, m) {
  m.def(places).runs_on("CUDA", "MPS").on_cpu("lengths");
  m.def(product)
      .cuda(product_cuda)
      .mps(product_mps)
      .dtypes<float, ow::float16, ow::bfloat16>()
      .backward(product_backward)
      .autocast(ow::Autocast::lower_precision);
  m.def(cpu_only);
  m.def(total);
  m.def(twice).backward(twice_backward);
  m.def(square).cuda(square_cuda);
  m.def(same).cuda(same_cuda);
  m.def(in_any_order);
  m.def(shaded).dtypes<float, double>().mps("kernel void shaded() {}", "shaded");
  m.def(square_and_keep).cpu_fallback();
  m.def(which_kernel).cuda(+[](const at::Tensor& /*x*/) {
    return "function with cuda:" + std::to_string(ow::DeviceInfo(at::kCUDA).current());
  });
}

namespace {

class Simulated : public testing::Test {
 protected:
  void SetUp() override {
    if (!simulated::is_simulated(at::kCUDA) || !simulated::is_simulated(at::kMPS)) {
      GTEST_SKIP() << "this PyTorch has a real GPU back end, which ./dev gpu checks";
    }
  }

  static at::Tensor numbers(at::Device device, int64_t count = 6) {
    return at::arange(count, at::kFloat).to(device);
  }

  static c10::Stream stream(at::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, device, id);
  }

  template <class Call>
  static std::string error_of(Call call) {
    try {
      call();
    } catch (const std::exception& error) {
      return error.what();
    }
    return "no error";
  }
};

TEST_F(Simulated, EachDeviceGetsItsKernel) {
  for (const at::Device device : {at::Device(at::kCPU), kCuda0, kCuda1, kMps}) {
    const at::Tensor out = product(numbers(device), numbers(device));
    EXPECT_EQ(seen.kernel, c10::DeviceTypeName(device.type(), /*lower_case=*/true));
    EXPECT_EQ(out.device(), device);
    EXPECT_TRUE(out.cpu().equal(numbers(at::kCPU).square()));
  }
}

TEST_F(Simulated, AtomicFloatsAreRefusedInDeterministicMode) {
  const auto error_with = [](bool is_deterministic, bool warn_only) {
    at::globalContext().setDeterministicAlgorithms(is_deterministic, warn_only);
    return error_of([] { EXPECT_EQ(total(numbers(kCuda0)).cpu().item<float>(), 15); });
  };
  EXPECT_THAT(error_with(true, false), HasSubstr("total: it has no deterministic kernel for CUDA"));
  EXPECT_EQ(error_with(true, true), "no error");
  EXPECT_EQ(error_with(false, false), "no error");
}

TEST_F(Simulated, TheGuardFollowsTheTensorsAndIsLifted) {
  for (const auto& [current, tensors] : {std::pair(kCuda0, kCuda1), std::pair(kCuda1, kCuda0)}) {
    const c10::DeviceGuard guard(current);
    product(numbers(tensors), numbers(tensors));
    EXPECT_EQ(seen.current_device, tensors.index());
    EXPECT_EQ(seen.device_index, tensors.index());
    EXPECT_EQ(which_kernel(numbers(tensors)), "function with " + tensors.str());

    const at::Tensor unlucky = numbers(tensors, 13);
    EXPECT_THAT(error_of([&] { product(unlucky, unlucky); }),
                HasSubstr("devices::product: unlucky size"));
    EXPECT_EQ(ow::DeviceInfo(at::kCUDA).current(), current.index());
  }
}

TEST_F(Simulated, AKernelGetsTheCurrentStreamOfItsOwnDevice) {
  const auto stream_on = [](at::Device device) {
    product(numbers(device), numbers(device));
    return seen.stream;
  };
  EXPECT_EQ(stream_on(kCuda1), simulated::handle_of(stream(kCuda1, 0)));
  const c10::StreamGuard second(stream(kCuda1, 5));
  const c10::StreamGuard first(stream(kCuda0, 3));
  EXPECT_EQ(stream_on(kCuda0), simulated::handle_of(stream(kCuda0, 3)));
  EXPECT_EQ(stream_on(kCuda1), simulated::handle_of(stream(kCuda1, 5)));
}

TEST_F(Simulated, ScratchMemoryIsBorrowedFromTheDevicesAllocator) {
  const at::Tensor out = product(numbers(kCuda1), numbers(kCuda1));
  EXPECT_EQ(seen.scratch_device, kCuda1);
  EXPECT_EQ(simulated::device_of(seen.scratch), at::kCPU) << "it was not given back";
}

TEST_F(Simulated, ACallNeverWaitsForTheDeviceEvenToCopyAStridedInput) {
  const at::Tensor strided = numbers(kCuda1).view({2, 3}).t();
  const int64_t before = simulated::synchronizations();
  const at::Tensor out = product(strided, strided);
  EXPECT_EQ(simulated::synchronizations(), before);
  EXPECT_TRUE(out.cpu().equal(strided.cpu().square()));
  EXPECT_GT(simulated::synchronizations(), before);
}

TEST_F(Simulated, AnOpCanLackACpuKernel) {
  const at::Tensor x = numbers(at::kCPU);
  EXPECT_THAT(error_of([&] { places(x, x, x); }),
              HasSubstr("no kernel for CPU; there are kernels for CUDA, MPS"));
}

TEST_F(Simulated, NamedArgumentsStayOnTheCpu) {
  const at::Tensor x = numbers(kCuda1);
  const at::Tensor host = numbers(at::kCPU);
  EXPECT_EQ(places(x, host, x), "cuda:1 cpu cuda:1");
  EXPECT_EQ(places(x, x, x), "cuda:1 cuda:1 cuda:1");
  EXPECT_THAT(error_of([&] { places(x, x, host); }), HasSubstr("but scale is on cpu"));
  EXPECT_THAT(error_of([&] { places(x, numbers(kCuda0), x); }), HasSubstr("lengths is on cuda:0"));
}

TEST_F(Simulated, CpuTensorsOfRankZeroJoinTheDevice) {
  const at::Tensor three = at::full({}, 3.0);
  EXPECT_EQ(places(three, three, numbers(kMps)), "mps:0 cpu mps:0");
  const at::Tensor other = three.to(kCuda1);
  const int64_t waits = simulated::synchronizations();
  const at::Tensor nine = product(three, other);
  EXPECT_EQ(simulated::synchronizations(), waits);
  EXPECT_EQ(nine.device(), kCuda1);
  EXPECT_EQ(nine.cpu().item<float>(), 9);
}

TEST_F(Simulated, MixedDevicesAreRefused) {
  const at::Device cpu(at::kCPU);
  for (const auto& pair : {std::pair(kCuda0, kCuda1), std::pair(cpu, kCuda0), std::pair(kMps, cpu),
                           std::pair(kCuda1, kMps)}) {
    EXPECT_THAT(error_of([&] { product(numbers(pair.first), numbers(pair.second)); }),
                AllOf(HasSubstr("devices::product"), HasSubstr("x is on " + pair.first.str()),
                      HasSubstr("y is on " + pair.second.str())));
  }
}

TEST_F(Simulated, AMissingKernelListsThoseThatExist) {
  EXPECT_THAT(error_of([] { cpu_only(numbers(kCuda0)); }),
              HasSubstr("devices::cpu_only: no kernel for CUDA; there are kernels for CPU"));
  EXPECT_THAT(error_of([] { which_kernel(numbers(kMps)); }), HasSubstr("no kernel for MPS"));
}

TEST_F(Simulated, AShaderIsReachedAndRefusesFloat64) {
  EXPECT_THAT(error_of([] { shaded(numbers(kMps)); }),
              HasSubstr("devices::shaded: its MPS kernel is a Metal shader"));
  EXPECT_THAT(error_of([] { shaded(numbers(kMps).to(at::kDouble)); }),
              HasSubstr("devices::shaded: x is float64, which MPS does not have"));
}

TEST_F(Simulated, TheCpuFallbackWritesBackAndWarnsOnce) {
  struct Warnings : c10::WarningHandler {
    void process(const c10::Warning& warning) override { messages.push_back(warning.msg()); }
    std::vector<std::string> messages;
  } warnings;
  const c10::WarningUtils::WarningHandlerGuard collect(&warnings);

  for (const at::Device device : {kMps, kCuda1, kMps}) {
    const at::Tensor x = numbers(device);
    const at::Tensor before = square_and_keep(x);
    EXPECT_EQ(before.device(), device);
    EXPECT_TRUE(before.cpu().equal(numbers(at::kCPU)));
    EXPECT_TRUE(x.cpu().equal(numbers(at::kCPU).square()));
  }
  EXPECT_THAT(warnings.messages,
              testing::ElementsAre(HasSubstr("devices::square_and_keep has no kernel for MPS")));
}

TEST_F(Simulated, TheBackwardRunsOnTheForwardsDeviceAndStream) {
  const at::Tensor x = numbers(kCuda1).requires_grad_();
  at::Tensor out;
  {
    const c10::StreamGuard side(stream(kCuda1, 2));
    out = product(x, at::full({6}, 3.0, kCuda1));
  }
  out.backward(at::full({6}, 2.0, kCuda1));
  EXPECT_EQ(seen.kernel, "cuda backward");
  EXPECT_EQ(seen.current_device, 1);
  EXPECT_EQ(seen.stream, simulated::handle_of(stream(kCuda1, 2)));
  EXPECT_TRUE(x.grad().cpu().equal(at::full({6}, 6.0)));
}

TEST_F(Simulated, AutocastFollowsTheSettingsOfEachDevice) {
  for (const auto& [device, dtype] :
       {std::pair(kCuda1, at::kBFloat16), std::pair(kMps, at::kHalf)}) {
    at::autocast::set_autocast_dtype(device.type(), dtype);
    at::autocast::set_autocast_enabled(device.type(), true);
    const at::Tensor mixed = product(numbers(device), numbers(device).to(at::kHalf));
    const at::Tensor on_cpu = product(numbers(at::kCPU), numbers(at::kCPU));
    at::autocast::set_autocast_enabled(device.type(), false);

    EXPECT_EQ(mixed.scalar_type(), dtype);
    EXPECT_TRUE(mixed.cpu().equal(on_cpu.to(dtype)));
    EXPECT_EQ(on_cpu.scalar_type(), at::kFloat);
  }
}

TEST_F(Simulated, TheHarnessCatchesAKernelThatIsWrongOnOneDeviceOnly) {
  const ow::testing::Report right =
      ow::testing::check("devices::square").with("wrong", false).run();
  EXPECT_THAT(right.failures, testing::IsEmpty());
  EXPECT_THAT(right.skipped, testing::Contains(AllOf(HasSubstr("device: "), HasSubstr("MPS"))));

  const ow::testing::Report wrong = ow::testing::check("devices::square").with("wrong", true).run();
  ASSERT_EQ(wrong.failures.size(), 1U);
  EXPECT_THAT(wrong.failures[0].message,
              AllOf(HasSubstr("fails the device check"), HasSubstr("on cuda:0 against the CPU")));
}

TEST_F(Simulated, TheHarnessChecksAnOpWithoutACpuKernelOnItsDevice) {
  const auto failures = [](const char* mistake) {
    const at::Tensor x = at::arange(1, 7, at::kDouble).view({2, 3}).to(kCuda0);
    std::string messages;
    for (const auto& failure :
         ow::testing::check("devices::twice").sample(x, mistake).run().failures) {
      messages += failure.message;
    }
    return messages;
  };
  EXPECT_TRUE(ow::testing::check("devices::twice").with("mistake", "none"));
  EXPECT_EQ(failures("none"), "");
  EXPECT_THAT(failures("strides"), HasSubstr("fails the layout check: with x transposed"));
  EXPECT_THAT(failures("gradient"), HasSubstr("fails the gradient check"));
  EXPECT_THAT(failures("stream"), HasSubstr("fails the stream check: it does not launch on the"));

  const std::string lost = failures("alignment");
  simulated::set_lost(false);
  EXPECT_THAT(lost, HasSubstr("layout check: with x offset, the device fails: CUDA error"));
  EXPECT_EQ(lost.find("fails the"), lost.rfind("fails the"));
}

TEST_F(Simulated, TheHarnessGuardsTheMemoryOfACudaKernel) {
  for (const at::Device device : {at::Device(at::kCPU), kCuda0, kCuda1}) {
    const auto failures = [&](const char* mistake) {
      std::string messages;
      for (const auto& failure : ow::testing::check("devices::same")
                                     .sample(numbers(device), mistake)
                                     .skip("stream")
                                     .run()
                                     .failures) {
        messages += failure.message;
      }
      return messages;
    };
    const auto on_gpu = HasSubstr(device == kCuda1 ? "on cuda:1" : "on cuda:0");
    EXPECT_EQ(failures("none"), "");
    EXPECT_EQ(failures("picky"), "") << "an op may refuse a layout";
    EXPECT_THAT(
        failures("write"),
        AllOf(on_gpu, HasSubstr("bounds check: the kernel writes to out at the flat index 6")));
    EXPECT_THAT(failures("read"),
                AllOf(on_gpu, HasSubstr("bounds check: the kernel reads outside x")));
    for (const char* mistake : {"unwritten", "scratch"}) {
      EXPECT_THAT(failures(mistake), AllOf(on_gpu, HasSubstr("fails the unwritten check")));
    }
  }
}

TEST_F(Simulated, TheHarnessTakesNoOtherOrderOnAGpuForAFaultOfMemory) {
  EXPECT_TRUE(ow::testing::check("devices::in_any_order").skip("layout").skip("stream"));
}

TEST_F(Simulated, TheCpuFallbackStaysOutOfCudaGraphs) {
  const auto is_tagged = [](const char* name) {
    return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").hasTag(
        at::Tag::cudagraph_unsafe);
  };
  EXPECT_TRUE(is_tagged("devices::square_and_keep"));
  EXPECT_FALSE(is_tagged("devices::square"));
  simulated::set_capturing(true);
  const bool can_tell = ow::detail::is_capturing(kCuda0);
  const std::string error = can_tell ? error_of([] { square_and_keep(numbers(kCuda0)); }) : "";
  simulated::set_capturing(false);
  if (!can_tell) GTEST_SKIP() << "this PyTorch does not say whether a stream is captured";
  EXPECT_THAT(error, HasSubstr("square_and_keep: it copies its tensors to the CPU and back, so a"));
}

TEST_F(Simulated, DeviceInfoGivesTheBackEndsAnswers) {
  const ow::DeviceInfo cuda(at::kCUDA);
  const c10::DeviceGuard guard(kCuda1);
  EXPECT_TRUE(cuda.available());
  EXPECT_EQ(cuda.count(), 2);
  EXPECT_EQ(cuda.current(), 1);
  EXPECT_TRUE(cuda.supports(at::kDouble));
  const int64_t before = simulated::synchronizations();
  cuda.synchronize();
  EXPECT_EQ(simulated::synchronizations(), before + 1);

  const ow::DeviceInfo mps(at::kMPS);
  EXPECT_EQ(mps.count(), 1);
  EXPECT_TRUE(mps.supports_bfloat16());
  EXPECT_FALSE(mps.supports(at::kDouble));
  EXPECT_FALSE(mps.supports(at::kComplexDouble));
}

TEST(DeviceInfo, KnowsTheCpu) {
  const ow::DeviceInfo cpu(at::kCPU);
  EXPECT_EQ(cpu.count(), 1);
  EXPECT_EQ(cpu.current(), 0);
  EXPECT_TRUE(cpu.supports_bfloat16());
  EXPECT_NO_THROW(cpu.synchronize());
}

TEST(DeviceInfo, AMissingBackEndHasNothingEvenWithAPlaceholder) {
  const ow::DeviceInfo missing(at::kVE);
  EXPECT_FALSE(missing.available());
  static const c10::impl::NoOpDeviceGuardImpl<at::kVE> placeholder;
  const c10::impl::DeviceGuardImplRegistrar install(at::kVE, &placeholder);
  EXPECT_EQ(missing.count(), 0);
  EXPECT_FALSE(missing.supports(at::kFloat));
  EXPECT_THROW(missing.current(), ow::Error);
  EXPECT_THROW(missing.synchronize(), ow::Error);
}

TEST(DeviceInfo, CountsNoDeviceOfTheStandInThatFakeTensorsInstall) {
  static const c10::impl::FakeGuardImpl<at::kIPU> stand_in;
  const c10::impl::DeviceGuardImplRegistrar install(at::kIPU, &stand_in);
  ASSERT_GT(stand_in.deviceCount(), 0);
  EXPECT_EQ(ow::DeviceInfo(at::kIPU).count(), 0);
}

}  // namespace
