// A plain libtorch program, with no Python in it.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>

#include <atomic>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include <opwright/torch.hpp>

namespace ow = opwright;
using at::Tensor;
using ow::In, ow::Out;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

namespace {

OPWRIGHT_OP(scale_add, (const Tensor& x, const Tensor& y, double alpha = 2.0) -> Tensor) {
  return x.add(y, alpha);
}

OPWRIGHT_OP(pad, (const Tensor& x, at::IntArrayRef sizes = {2, 3}, int8_t fill = 7)
                     -> std::tuple<Tensor, std::string>) {
  return {x.new_full(sizes, fill), "done"};
}

OPWRIGHT_OP(bump, (Tensor& x) -> Tensor&) { return x.add_(1); }
OPWRIGHT_OP(never_defined, (const Tensor& x) -> Tensor) { return x; }

OPWRIGHT_KERNEL(square, (In<T, "..."> x, Out<T, "..."> out, Out<T, "...", ow::saved_only> slope,
                         std::optional<In<T, "...">> bias = std::nullopt)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    out[i] = x[i] * x[i] + (bias ? (*bias)[i] : 0);
    slope[i] = 2 * x[i];
  }
}

OPWRIGHT_ELEMENTWISE(blend, (auto x, auto y, double weight = 3)) { return x + weight * y; }

OPWRIGHT_KERNEL(square_backward,
                (In<T, "..."> grad_out, In<T, "..."> slope, Out<T, "..."> grad_x)) {
  for (int64_t i = 0; i < slope.numel(); ++i) grad_x[i] = grad_out[i] * slope[i];
}

OPWRIGHT_KERNEL(copy, (In<float, "n"> x, Out<float, "n"> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i];
}

OPWRIGHT_KERNEL(jitter, (ow::Random random, ow::List<In<float, "">> xs, Out<T, "xs"> out)) {
  for (int64_t k = 0; k < xs.size(); ++k) out[k] = xs[k]() + random.uniform(k);
}

OPWRIGHT_LIBRARY(plain, m) {
  m.def(jitter).dtypes<float, double>();
  m.def(scale_add).fake(ow::like("x")).doc("x + alpha y");
  m.def(pad);
  m.def(bump);
  m.def(blend).dtypes<float>();
  m.def(square).dtypes<float, double>().backward(square_backward);
}

TEST(Call, TakesListsAndAnOutDTypeAndDrawsTheSeed) {
  const std::vector<Tensor> xs(2, at::ones({}));
  EXPECT_EQ(jitter(xs).scalar_type(), at::kFloat);
  const Tensor out = jitter(xs, at::kDouble);
  EXPECT_EQ(out.scalar_type(), at::kDouble);
  EXPECT_EQ(out.floor().sum().item<double>(), 2);
  EXPECT_FALSE(out.equal(jitter(xs, at::kDouble)));
  EXPECT_THAT([] { blend(at::ones({}), at::ones({}), 1, at::kDouble); },
              ThrowsMessage<ow::Error>(HasSubstr("it takes no out_dtype")));
}

template <int Value>
Tensor constant(const Tensor& x) {
  return x.new_full({}, Value);
}

/// Calls an op as any other C++ code would.
Tensor call_by_name(const char* name, const Tensor& x) {
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow(name, "")
      .typed<Tensor(const Tensor&)>()
      .call(x);
}

template <class Body>
void expect_refused(Body body, const char* message) {
  EXPECT_THAT([&] { ow::define("wrong", body); }, ThrowsMessage<ow::Error>(HasSubstr(message)));
}

TEST(Calls, ReachAFormula) {
  EXPECT_EQ(blend(at::ones({2, 1}), at::ones({3})).sum().item<float>(), 24);
}

TEST(Calls, TakeDefaults) {
  const Tensor one = at::ones({2});
  EXPECT_EQ(scale_add(one, one).sum().item<float>(), 6);
  EXPECT_EQ(scale_add(one, one, 10).sum().item<float>(), 22);
  const auto [padded, status] = pad(one);
  EXPECT_THAT(padded.sizes(), ElementsAre(2, 3));
  EXPECT_EQ(padded.sum().item<float>(), 42);
  EXPECT_EQ(status, "done");
  EXPECT_THAT(std::get<0>(pad(one, std::vector<int64_t>{4})).sizes(), ElementsAre(4));
}

TEST(Calls, GoThroughTheDispatcher) {
  const Tensor meta = at::ones({5}, at::kMeta);
  EXPECT_TRUE(scale_add(meta, meta).is_meta());

  const Tensor x = at::ones({1}).mul(3).requires_grad_();
  const Tensor y = square(x);
  y.backward();
  EXPECT_EQ(y.item<float>(), 9);
  EXPECT_EQ(x.grad().item<float>(), 6);
  EXPECT_EQ(square(x, x).item<float>(), 12);
}

TEST(Calls, ReturnTheMutatedArgument) {
  const Tensor x = at::zeros({1});
  const auto version = x._version();
  EXPECT_TRUE(bump(x).is_same(x));
  EXPECT_EQ(x.item<float>(), 1);
  EXPECT_EQ(x._version(), version + 1);
}

TEST(Calls, RefuseWhatDoesNotFit) {
  const Tensor x = at::ones({1});
  EXPECT_THAT(
      [&] { pad(x, at::IntArrayRef{1}, 300); },
      ThrowsMessage<ow::Error>("plain::pad: fill: expected an integer from -128 to 127, got 300"));
  EXPECT_THAT([&] { scale_add(x); }, ThrowsMessage<ow::Error>(HasSubstr("y is left out")));
  EXPECT_THAT([&] { never_defined(x); }, ThrowsMessage<ow::Error>(HasSubstr("is not registered")));
}

TEST(Registry, DescribesOps) {
  const std::optional<ow::OpInfo> info = ow::find_op("plain::scale_add");
  ASSERT_TRUE(info);
  EXPECT_EQ(info->schema, "plain::scale_add(Tensor x, Tensor y, float alpha=2.0) -> Tensor");
  EXPECT_THAT(info->devices, ElementsAre("CPU"));
  EXPECT_THAT(info->place, HasSubstr("torch_test.cpp:"));
  EXPECT_EQ(info->doc, "x + alpha y");
}

TEST(Registry, HasTheOpsOfAStaticArchive) {
  EXPECT_TRUE(c10::Dispatcher::singleton().findSchema({"examples::matmul", ""}));
}

TEST(Definitions, WithAWrongSchemaAreRefused) {
  const auto with_schema = [](const char* text) {
    return [=](ow::Library& m) { m.def<&constant<0>>("op").schema(text); };
  };
  expect_refused(with_schema("(Tensor x, int n) -> Tensor"),
                 "has 2 arguments, but the function has 1");
  expect_refused(with_schema("(Tensor? x) -> Tensor"), "x is Tensor? in the schema, but Tensor in");
  expect_refused(with_schema("(Tensor x) -> int"), "is int in the schema, but Tensor in");
  expect_refused(with_schema("(Tensor(a) x) -> Tensor(a)"), "alias annotation");
  expect_refused(with_schema("(Tensor x) -> Tensor(a!)"), "aliases no argument");
  expect_refused(with_schema("other(Tensor x) -> Tensor"), "the schema is that of other");
  expect_refused(with_schema("(Tensor x"), "PyTorch cannot read the schema");
  EXPECT_FALSE(c10::Dispatcher::singleton().findSchema({"wrong::op", ""}));
}

TEST(Definitions, WithWrongPartsAreRefused) {
  expect_refused([](ow::Library& m) { m.def(scale_add).cuda(constant<0>); },
                 "its CUDA kernel has another signature");
  expect_refused([](ow::Library& m) { m.def(scale_add).kernel("TPU9", scale_add); },
                 "TPU9 is not the name of a dispatch key");
  expect_refused([](ow::Library& m) { m.def(scale_add).tags("fast"); }, "the tag fast is none of");
  expect_refused([](ow::Library& m) { m.def(scale_add).fake(ow::like("z")); }, "names none of");
  expect_refused([](ow::Library& m) { m.def(scale_add, ow::arg("alpha") = "big"); },
                 "not a value of its type");
  expect_refused([](ow::Library& m) { m.def(bump).backward(scale_add); }, "mutates takes no");
}

struct Late : torch::CustomClassHolder {};

bool use_late(const c10::intrusive_ptr<Late>& late) { return late.defined(); }

TEST(Definitions, WithAnUnknownClassAreRefused) {
  expect_refused([](ow::Library& m) { m.def<&use_late>("op", ow::arg("late")); },
                 "is not registered yet");
}

TEST(Definitions, ExtendTheOpsOfOthersWithKernelsOnly) {
  EXPECT_THAT([] { ow::define("elsewhere", [](ow::Library& m) { m.impl("op").backward("f"); }); },
              ThrowsMessage<ow::Error>(HasSubstr("only the library that defines an op")));
  EXPECT_THAT(
      [] { ow::define("plain", [](ow::Library& m) { m.impl("scale_ad").cuda(scale_add); }); },
      ThrowsMessage<ow::Error>(HasSubstr("m.impl() names no op")));
}

TEST(Definitions, HoldAnAtenKernelToTheShapeText) {
  ow::define("held", [](ow::Library& m) { m.def(copy).cpu(constant<1>); });
  EXPECT_THAT([] { copy(at::ones({3})); },
              ThrowsMessage<ow::Error>(AllOf(HasSubstr("expected  float32 [3] on cpu"),
                                             HasSubstr("got       float32 [] on cpu"))));
  EXPECT_THAT([] { copy(at::ones({3, 1})); }, ThrowsMessage<ow::Error>(HasSubstr("x has rank 2")));
}

TEST(Definitions, CanTakeOverAnyDispatchKey) {
  ow::define("keys", [](ow::Library& m) {
    m.def<&constant<1>>("op", ow::arg("x")).kernel(c10::DispatchKey::AutogradCPU, constant<2>);
  });
  const Tensor x = at::ones({1});
  EXPECT_EQ(call_by_name("keys::op", x).item<int>(), 2);
  const at::AutoDispatchBelowAutograd below;
  EXPECT_EQ(call_by_name("keys::op", x).item<int>(), 1);
}

TEST(Definitions, CanBeReplacedWhileOtherThreadsCall) {
  const auto define = []<int Value>() {
    ow::define("live", [](ow::Library& m) { m.def<&constant<Value>>("op", ow::arg("x")); });
  };
  define.operator()<1>();
  const Tensor x = at::ones({1});
  std::atomic<bool> done = false;
  std::atomic<int> seen = 0;
  std::atomic<int> strange = 0;
  std::vector<std::thread> callers(3);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      while (!done) {
        const int value = call_by_name("live::op", x).item<int>();
        (value == 1 || value == 2 ? seen : strange) = value == 0 ? -1 : value;
      }
    });
  }
  for (int round = 0; round < 50; ++round) {
    define.operator()<2>();
    while (seen != 2) std::this_thread::yield();
    define.operator()<1>();
    while (seen != 1) std::this_thread::yield();
  }
  done = true;
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(strange, 0);
}

}  // namespace
