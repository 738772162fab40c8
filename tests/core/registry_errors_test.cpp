// Every way in which one definition can be wrong.
#include <optional>
#include <tuple>
#include <vector>

#include "stand_in_host.hpp"
#include "support.hpp"

#pragma GCC diagnostic ignored "-Wunused-parameter"

namespace {

constexpr double kEps = 1e-6;

// NOLINTBEGIN(misc-unused-parameters): only the signatures matter.
OPWRIGHT_KERNEL(axpy, (In<float, "n"> x, In<float, "n"> y, Out<float, "n"> out, int8_t a = 1)) {}
OPWRIGHT_KERNEL(axpy_again, (In<float, "n"> x, In<float, "n"> y, Out<float, "n"> out, int8_t a)) {}
OPWRIGHT_KERNEL(swapped, (In<float, "n"> y, In<float, "n"> x, Out<float, "n"> out, int8_t a)) {}
OPWRIGHT_KERNEL(reshaped, (In<float, "n"> x, In<float, "m"> y, Out<float, "n"> out, int8_t a)) {}
OPWRIGHT_KERNEL(widened, (In<float, "n"> x, In<float, "n"> y, Out<double, "n"> out, int8_t a)) {}
OPWRIGHT_KERNEL(generic, (In<T, "n"> x, In<T, "n"> y, Out<T, "n"> out, int8_t a)) {}
OPWRIGHT_KERNEL(norm, (InOut<float, "n"> x, Out<float, ""> out, int n = 1, double eps = kEps)) {}
OPWRIGHT_KERNEL(silent, (In<float, "n"> x, Out<float, "n", ow::saved_only> out)) {}
OPWRIGHT_KERNEL(filter, (In<float, "... n"> x, Out<float, "n"> kept, Out<float, "... n"> rows,
                         Out<int32_t, ""> count)) {}
OPWRIGHT_KERNEL_TEMPLATE((A, B), two_free, (Out<A, "3"> a, Out<B, "3"> b)) {}
OPWRIGHT_KERNEL(no_length, (ow::List<Out<float, "3">> outs)) {}
OPWRIGHT_KERNEL(repeats_items, (ow::List<In<float, "n", ow::broadcast>> xs, Out<float, ""> out)) {}
OPWRIGHT_KERNEL(no_model, (In<float, "..."> x, Out<float, "...", ow::strided> out)) {}
OPWRIGHT_KERNEL(maybe, (In<float, "n"> x, std::optional<Out<float, "n">> out)) {}
OPWRIGHT_KERNEL(wrong_switch, (std::optional<Out<float, "3">> out, int needs_out)) {}
OPWRIGHT_KERNEL(draws, (In<float, "n"> x, Out<float, "n"> out, ow::Random random)) {}
OPWRIGHT_KERNEL(draws_anew, (In<float, "n"> grad_out, Out<float, "n"> grad_x, ow::Random x)) {}
OPWRIGHT_KERNEL(by_hand, (In<T, "..."> x, Out<T, "..."> out)) {}
// NOLINTEND(misc-unused-parameters)
OPWRIGHT_ELEMENTWISE(negate, (auto x)) { return -x; }

constexpr auto kUnary = kFunction<Tensor(Tensor)>;
constexpr auto kOtherUnary = kFunction<Tensor(Tensor), 1>;
constexpr auto kScaled = kFunction<Tensor(Tensor, double)>;
constexpr auto kPair = kFunction<std::tuple<Tensor, Tensor>(Tensor)>;
constexpr auto kInPlace = kFunction<Tensor&(Tensor&, Tensor&)>;

TEST(WrongDefinition, Names) {
  EXPECT_REFUSED("each letters, digits and underscores", m.def<kUnary>("demo::f"));
  EXPECT_REFUSED("each letters, digits and underscores", m.def<kUnary>(""));
  EXPECT_REFUSED("each letters, digits and underscores", m.def<kUnary>("f.a").overload("b"));
  EXPECT_ERROR("each letters, digits and underscores",
               ow::define("a b", [](ow::Library& m) { m.def(axpy); }));
  EXPECT_REFUSED("\"1x\" is not a valid name", m.def<kUnary>("f", arg("1x")));
  EXPECT_REFUSED("two parameters are called x", m.def<kScaled>("f", arg("x"), arg("x")));
  EXPECT_REFUSED("two parameters are called a", m.def<kPair>("f").returns("a", "a"));
  EXPECT_REFUSED("it has 2 results, but .returns() names 1", m.def<kPair>("f").returns("a"));
}

TEST(WrongDefinition, Args) {
  EXPECT_REFUSED("the function has 2 arguments, but 1 are named", m.def<kScaled>("f", arg("x")));
  EXPECT_REFUSED("arg(\"b\") is none of (x, y, a)", m.def(axpy, arg("b") = 1));
  EXPECT_REFUSED("y is given as parameter 0, but it is parameter 1",
                 m.def(axpy, arg("y"), arg("x"), arg("a")));
  EXPECT_REFUSED("kw_only() must stand before an arg", m.def(axpy, arg("a"), ow::kw_only()));
  EXPECT_REFUSED("the default of a is 128, which is not a value of its type",
                 m.def(axpy, arg("a") = 128));
  EXPECT_REFUSED("the default of a is 5e-01", m.def(axpy, arg("a") = 0.5));
  EXPECT_REFUSED("the default of a is std::nullopt", m.def(axpy, arg("a") = std::nullopt));
  EXPECT_REFUSED("the default of x is 1e+39", m.def<kFunction<int(float)>>("f", arg("x") = 1e39));
  EXPECT_REFUSED("b has no default, but follows a",
                 m.def<kFunction<int(int, int)>>("f", arg("a") = 1, arg("b")));
  EXPECT_REFUSED("the default of eps is not a plain literal", m.def(norm, arg("n") = 2));
  DEFINE(m.def(norm, arg("eps") = kEps));
  EXPECT_THAT(schema("norm"), HasSubstr("float eps=1e-06"));
}

TEST(WrongDefinition, Signatures) {
  using Floats = ow::Types<float, double>;
  EXPECT_REFUSED("out_dtype can choose only one", m.def(two_free).dtypes<Floats, Floats>());
  EXPECT_REFUSED("outs needs a list of inputs", m.def(no_length));
  EXPECT_REFUSED("xs is a list, so it can neither broadcast", m.def(repeats_items));
  EXPECT_REFUSED("out is strided, so it takes the order", m.def(no_model));
  EXPECT_REFUSED("out is optional, so it cannot be hidden", m.def(maybe).saved_only("out"));
  EXPECT_REFUSED("needs_out says whether out is computed", m.def(wrong_switch));
  EXPECT_REFUSED("it has an optional Out, so Metal source", m.def(maybe).mps("", "f"));
  EXPECT_REFUSED("x is a Random in only one of it and", m.def(draws).backward(draws_anew));
}

TEST(WrongDefinition, Mutation) {
  EXPECT_REFUSED("returns nothing and mutates nothing", m.def<kFunction<void(Tensor)>>("f"));
  EXPECT_REFUSED("returns nothing and mutates nothing", m.def(silent));
  EXPECT_REFUSED(".mutates(\"y\") names none of (x)", m.def<kUnary>("f", arg("x")).mutates("y"));
  EXPECT_REFUSED(".reads(\"_1\") names no tensor", m.def<kScaled>("f").reads("_1"));
  EXPECT_REFUSED("both .mutates and .reads name _0", m.def<kUnary>("f").reads("_0").mutates("_0"));
  EXPECT_REFUSED("returns a reference and mutates 2 tensors", m.def<kInPlace>("f"));
  EXPECT_REFUSED("returns a reference and mutates 0 tensors",
                 m.def<kInPlace>("f").reads("_0", "_1"));
  EXPECT_REFUSED("so both must be plain tensors",
                 m.def<kFunction<int(Tensor&)>>("f").returns("_0"));
  EXPECT_REFUSED("cannot be named like an InOut", m.def(norm, arg("eps") = kEps).returns("x"));
  EXPECT_REFUSED("mutates takes no .backward()", m.def<kInPlace>("f").returns("_0").backward("g"));
}

TEST(WrongDefinition, ATenOptionsOnAPortableKernel) {
  EXPECT_REFUSED(".mutates is for ATen ops. In a portable kernel, use In or InOut",
                 m.def(axpy).mutates("x"));
  EXPECT_REFUSED(".strided is for ATen ops", m.def(axpy).strided());
  EXPECT_REFUSED(".any_device is for ATen ops", m.def(axpy).any_device());
  EXPECT_REFUSED(".composite is for ATen ops", m.def(axpy).composite());
  EXPECT_REFUSED(".schema is for ATen ops", m.def(axpy).schema("()"));
  EXPECT_REFUSED(".fake is for ATen ops", m.def(axpy).fake(Like{"x"}));
  EXPECT_REFUSED(".fake is for ATen ops", m.def(axpy).fake(kFunction<Tensor(Tensor, Tensor, int)>));
}

TEST(WrongDefinition, Kernels) {
  EXPECT_REFUSED("generic uses T. List its types", m.def(generic));
  EXPECT_REFUSED("generic uses T. List its types", m.def(axpy); m.impl("axpy").cpu(generic));
  EXPECT_REFUSED("it has two kernels for CPU",
                 m.def(axpy).cpu(axpy_again).cpu(generic).dtypes<float>());
  EXPECT_REFUSED("it has two kernels for CUDA", m.def<kUnary>("f").cuda(kUnary).cuda(kOtherUnary));
  EXPECT_REFUSED("y is given as parameter 0", m.def(axpy).cpu(swapped));
  EXPECT_REFUSED("got       (Tensor In[n], Tensor In[m], Tensor Out[n], SymInt)",
                 m.def(axpy).cpu(reshaped));
  EXPECT_REFUSED("one of its kernels makes out float32 and another float64",
                 m.def(axpy).cpu(widened));
  EXPECT_REFUSED(
      "its CUDA kernel has another signature\n  expected  (Tensor) -> (Tensor)\n  got       "
      "(Tensor, float) -> (Tensor)",
      m.def<kUnary>("f").cuda(kScaled));
  EXPECT_REFUSED("its CPU kernel is portable", m.def<kUnary>("f").cpu(axpy));
  EXPECT_REFUSED("Metal source needs shape text", m.def<kUnary>("f").mps("source", "entry"));
  EXPECT_REFUSED("two kernels for MPS", m.def(axpy).mps("a", "b").mps("c", "d"));
  EXPECT_REFUSED("two kernels for MPS",
                 m.def(axpy).mps("a", "b").mps(kFunction<Tensor(Tensor, Tensor, int)>));
}

TEST(WrongDefinition, Formulas) {
  constexpr const char* kMixed = "either all of its kernels are formulas, or none is";
  EXPECT_REFUSED(kMixed, m.def(negate).cpu(by_hand).dtypes<float>());
  EXPECT_REFUSED(kMixed, m.def(by_hand).cpu(negate).dtypes<float>());
  EXPECT_REFUSED(kMixed, m.def(negate).dtypes<float>().mps("source", "entry"));
  EXPECT_REFUSED("negate uses T", m.def(negate));
  EXPECT_REFUSED("is derived from a formula, and serves only that",
                 m.def(negate).dtypes<float>().backward("negate_derived_jvp"));
}

TEST(WrongDefinition, FakesAndModes) {
  EXPECT_REFUSED("its fake has another signature", m.def<kUnary>("f").fake(kScaled));
  EXPECT_REFUSED("like(\"y\") names none of (_0)", m.def<kUnary>("f").fake(Like{"y"}));
  EXPECT_REFUSED("more rules than the op has results",
                 m.def<kUnary>("f").fake(Like{"_0"}, Like{"_0"}));
  EXPECT_REFUSED(".fake() has 1 rules for 2 results", m.def<kPair>("f").fake(Like{"_0"}));
  EXPECT_REFUSED("needs a plain tensor", m.def<kFunction<int(Tensor)>>("f").fake(Like{"_0"}));
  EXPECT_REFUSED("two fakes", m.def<kUnary>("f").fake(kOtherUnary, Like{"_0"}));
  EXPECT_REFUSED("both .any_device() and .composite()",
                 m.def<kUnary>("f").composite().any_device());
  EXPECT_REFUSED("only the ops inside a .composite() body",
                 m.def<kUnary>("f").composite().cuda(kOtherUnary));
  EXPECT_REFUSED("only the ops inside a .composite() body",
                 m.def<kUnary>("f").composite().backward("g"));
  EXPECT_REFUSED(".schema() replaces arg()",
                 m.def<kUnary>("f", arg("x")).schema("(Tensor x) -> Tensor"));
  EXPECT_REFUSED("only the PyTorch host can read .schema()",
                 m.def<kUnary>("f").schema("(Tensor x) -> Tensor"));
}

TEST(WrongDefinition, Adoption) {
  EXPECT_REFUSED(".as_is is for ATen ops", m.def(axpy).as_is());
  EXPECT_REFUSED(".runs_on is for ATen ops", m.def(axpy).runs_on("CUDA"));
  EXPECT_REFUSED(".on_cpu is for ATen ops", m.def(axpy).on_cpu("x"));
  EXPECT_REFUSED(".on_cpu(\"y\") names none of (x)", m.def<kUnary>("f", arg("x")).on_cpu("y"));
  EXPECT_REFUSED("mean all of them", m.def<kUnary>("f").runs_on("CUDA").any_device());
  EXPECT_REFUSED("needs a CPU kernel", m.def<kUnary>("f").runs_on("CUDA").cpu_fallback());
  EXPECT_REFUSED(".as_is() never does", m.def<kUnary>("f").as_is().cpu_fallback());
  EXPECT_REFUSED(".as_is() cannot hide",
                 m.def<kUnary>("f").as_is().saved_only("out").side_effects());
  EXPECT_REFUSED("an op that only mutates takes no",
                 m.def<kFunction<void(Tensor&)>>("f").backward("g"));
}

TEST(WrongDefinition, Results) {
  EXPECT_REFUSED(".trim(\"x\") names none of (kept, rows, count)",
                 m.def(filter).trim("x", "count"));
  EXPECT_REFUSED("cuts the first named dimension of rows", m.def(filter).trim("rows", "count"));
  EXPECT_REFUSED("must be another tensor, of rank 0", m.def(filter).trim("kept", "rows"));
  EXPECT_REFUSED("count counts rows, so it must be Out<int64_t, \"\">",
                 m.def(filter).trim("kept", "count"));
  EXPECT_REFUSED(".saved_only(\"x\") names none", m.def(axpy).saved_only("x"));
  EXPECT_REFUSED(".non_differentiable(\"a\") names no tensor", m.def(axpy).non_differentiable("a"));
}

}  // namespace
