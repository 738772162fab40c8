// Binding a backward, a jvp or a vmap rule by name.
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "stand_in_host.hpp"
#include "support.hpp"

#pragma GCC diagnostic ignored "-Wunused-parameter"

namespace {

using namespace ow::detail;

// NOLINTBEGIN(misc-unused-parameters): only the signatures matter.
OPWRIGHT_KERNEL(three, (In<T, "n">, Out<T, ""> out)) { out() = 3; }

OPWRIGHT_KERNEL(attend, (In<T, "... m k"> q, In<T, "... n k"> k, Out<T, "... m"> out,
                         Out<T, "... m 2", ow::saved_only> lse, double scale)) {}
OPWRIGHT_KERNEL(attend_backward,
                (double scale, In<T, "... m 2"> lse, In<T, "... m"> grad_out, In<T, "... n k"> k,
                 int64_t m, Out<T, "... n k"> grad_k, Out<T, "... m k"> grad_q)) {}
OPWRIGHT_KERNEL(attend_jvp, (std::optional<In<T, "... n k">> tangent_k, In<T, "... m"> out,
                             int64_t k, Out<T, "... m"> tangent_out)) {}

OPWRIGHT_KERNEL(twice, (In<T, "n"> x, Out<T, "n"> out)) {}
OPWRIGHT_KERNEL(rule, (In<T, "n"> grad_out, Out<T, "n"> grad_x)) {}
namespace elsewhere {
OPWRIGHT_KERNEL(rule, (In<T, "n"> grad_out, Out<T, "n"> grad_x)) {}
}  // namespace elsewhere
// NOLINTEND(misc-unused-parameters)

}  // namespace

// The other half is in registry_test.cpp.
OPWRIGHT_LIBRARY(two_files, m) {
  m.impl("defined_here").dtypes<float>().cpu(three);
  m.def(three).name("defined_there").dtypes<float>();
}

namespace {

/// As in "argument 0, gradient 1 -> 0".
std::string binding(const Derivative& derivative) {
  constexpr std::array kOfArgument{"argument", "tangent", "argument_size", "argument_shape",
                                   "argument_dtype"};
  constexpr std::array kOfResult{"result", "gradient", "result_size", "result_shape",
                                 "result_dtype"};
  std::string text;
  for (const Source& source : derivative.inputs) {
    const auto& kinds = source.is_of_result ? kOfResult : kOfArgument;
    append_item(text, {kinds.at(static_cast<size_t>(source.kind)), " ", source.index});
    if (source.kind == Source::Kind::size) append(text, {"[", source.dimension, "]"});
  }
  text += " ->";
  for (const size_t output : derivative.outputs) append(text, {" ", output});
  return text;
}

std::vector<std::string> dtypes(const std::string& name) {
  return ow::find_op(space() + "::" + name).value().dtypes;
}

using Two = std::tuple<Tensor, Tensor>;
constexpr auto kUnary = kFunction<Tensor(Tensor)>;
constexpr auto kAdd = kFunction<Tensor(Tensor, Tensor)>;
constexpr auto kSplit = kFunction<Two(Tensor)>;

TEST(Rules, BindByName) {
  DEFINE(m.def(attend).backward(attend_backward).dtypes<float, double>().jvp(attend_jvp));
  const Op& op = op_named("attend");
  EXPECT_EQ(schema("attend"), "(Tensor q, Tensor k, float scale) -> Tensor");
  EXPECT_EQ(op.backward.name, "BindByName::attend_backward");
  EXPECT_EQ(binding(op.backward),
            "argument 2, result 1, gradient 0, argument 1, argument_size 0[-2] -> 1 0");
  EXPECT_EQ(binding(op.jvp), "tangent 1, result 0, argument_size 0[-1] -> 0");
  EXPECT_THAT(dtypes("attend_backward"), ElementsAre("float32", "float64"));
  EXPECT_THAT(dtypes("attend_jvp"), ElementsAre("float32", "float64"));
}

TEST(Rules, BindWhatTheyAreToldTo) {
  using ow::bind;
  constexpr auto kRule = kFunction<Tensor(Tensor, int64_t, std::vector<int64_t>)>;
  DEFINE(m.def<kRule>("g", arg("dy"), arg("rows"), arg("sizes"));
         m.def<kUnary>("f", arg("x"))
             .backward("g", bind("dy", "grad_out"), bind("rows", "out.size(-2)"),
                       bind("sizes", "x.shape"), bind("out", "grad_x")));
  EXPECT_EQ(binding(op_named("f").backward),
            "gradient 0, result_size 0[-2], argument_shape 0 -> 0");
}

TEST(Rules, RefuseWrongBindings) {
  using ow::bind;
  DEFINE(m.def<kUnary>("g", arg("dy")).returns("grad_x"));
  static constexpr auto kBound = [](ow::Library& m, const char* name, auto... bindings) {
    m.def<kUnary>(name, arg("x")).backward("g", bindings...);
  };
  EXPECT_REFUSED("bind(\"dz\") names no parameter", kBound(m, "a", bind("dz", "grad_out")));
  EXPECT_REFUSED("is given twice", kBound(m, "b", bind("dy", "x"), bind("dy", "grad_out")));
  EXPECT_REFUSED("bound to y, matches nothing", kBound(m, "c", bind("dy", "y")));
  EXPECT_REFUSED("which is not like", kBound(m, "d", bind("dy", "x.size[0]")));
  EXPECT_REFUSED("is Tensor, but it receives SymInt", kBound(m, "e", bind("dy", "x.size(0)")));
  EXPECT_REFUSED("needs a single, untrimmed tensor", kBound(m, "f", bind("dy", "y.shape")));
  EXPECT_REFUSED("is not optional", kBound(m, "h", bind("dy", "None")));
  EXPECT_REFUSED(
      "what an op mutates has no derivative",
      m.def<kAdd>("i", arg("x"), arg("y")).mutates("x").backward("g", bind("dy", "grad_out")));
}

TEST(Rules, ThatOpsShareGetAllTheirDTypes) {
  DEFINE(m.def(twice).dtypes<float>().backward(rule);
         m.def(twice).name("b").dtypes<float, double>().backward(rule));
  DEFINE(m.def(twice).name("c").dtypes<ow::float16>().backward(rule));
  EXPECT_THAT(dtypes("rule"), ElementsAre("float32", "float64", "float16"));
}

TEST(Rules, CanBeDefinedTooAndNameEachOther) {
  DEFINE(m.def(twice).dtypes<float>().backward(rule).vmap(twice); m.def(rule).doc("explicit");
         m.def<kUnary>("f", arg("x")).backward("g");
         m.def<kUnary>("g", arg("grad_out")).returns("grad_x").backward("h");
         m.def<kUnary>("h", arg("grad_grad_x")).returns("grad_grad_out").vmap("f"));
  EXPECT_EQ(op_named("rule").doc, "explicit");
  EXPECT_THAT(dtypes("rule"), ElementsAre("float32"));
  EXPECT_EQ(op_named("twice").vmap, space() + "::twice");
  EXPECT_EQ(binding(op_named("g").backward), "gradient 0 -> 0");
}

TEST(Rules, AreWaitedFor) {
  EXPECT_REFUSED("AreWaitedFor::g is not defined", m.def<kUnary>("f", arg("x")).backward("g"));
  EXPECT_FALSE(exists("f"));
  DEFINE(m.def<kUnary>("g", arg("grad_out")).returns("grad_x"));
  EXPECT_EQ(binding(op_named("f").backward), "gradient 0 -> 0");
}

TEST(Rules, DoNotReviveADefinitionThatWasReplaced) {
  EXPECT_REFUSED("is not defined", m.def<kUnary>("f", arg("x")).backward("g").doc("old"));
  DEFINE(m.def<kUnary>("f", arg("x")).doc("new"));
  DEFINE(m.def<kUnary>("g", arg("grad_out")).returns("grad_x"));
  EXPECT_EQ(op_named("f").doc, "new");
}

TEST(Rules, AreBoundAnewWhenReplaced) {
  DEFINE(m.def<kAdd>("f", arg("x"), arg("y")).backward("g");
         m.def<kSplit>("g", arg("grad_out")).returns("grad_x", "grad_y"));
  DEFINE(m.def<kSplit>("g", arg("grad_out")).returns("grad_y", "grad_x"));
  EXPECT_EQ(binding(op_named("f").backward), "gradient 0 -> 1 0");
}

TEST(Rules, OfOneNameAreNotMixedUp) {
  EXPECT_REFUSED("is named like another", m.def(twice).dtypes<float>().backward(rule);
                 m.def(twice).name("b").dtypes<float, double>().backward(elsewhere::rule));
  EXPECT_TRUE(exists("twice"));
  EXPECT_FALSE(exists("b"));
  EXPECT_THAT(dtypes("rule"), ElementsAre("float32"));
}

int spaces_used = 0;

/// Defines `f(x, out, scale) -> out` with the backward `g`, in a namespace of their own.
template <class Signature>
std::string error_with(const char* parameter, const char* result) {
  return error_of([&] {
    ow::define(concat({space(), ++spaces_used}), [&](ow::Library& m) {
      m.def<kFunction<Tensor(Tensor, Tensor, double)>>("f", arg("x"), arg("out"), arg("scale"))
          .backward("g");
      m.def<kFunction<Signature>>("g", arg(parameter)).returns(result);
    });
  });
}

TEST(Rules, ThatDoNotFitAreRefused) {
  using Unary = Tensor(Tensor);
  EXPECT_EQ(error_with<Unary>("grad_out", "grad_x"), "");
  EXPECT_THAT(error_with<Unary>("grad", "grad_x"),
              HasSubstr("matches nothing. It can be named like an argument (x, out, scale), a "
                        "result (out) or a dimension, or be grad_ and one of (out)"));
  EXPECT_THAT(error_with<Unary>("out", "grad_x"), HasSubstr("could mean two things"));
  EXPECT_THAT(error_with<Unary>("scale", "grad_x"), HasSubstr("is Tensor, but it receives float"));
  EXPECT_THAT(error_with<Unary>("x", "dx"),
              HasSubstr("It must be grad_ and one of (x, out, scale). Name it with .returns()"));
  EXPECT_THAT(error_with<Unary>("x", "grad_scale"), HasSubstr("the result grad_scale of"));
  EXPECT_THAT(error_with<std::vector<Tensor>(Tensor)>("x", "grad_x"),
              HasSubstr("is Tensor[], but x is Tensor"));
  EXPECT_THAT(error_with<Tensor(Tensor&)>("x", "grad_x"),
              HasSubstr("is a derivative, so it cannot mutate"));

  EXPECT_REFUSED("it has two rules", m.def<kUnary>("a").backward("g").backward("h"));
  EXPECT_REFUSED("has another signature", m.def<kUnary>("b").vmap("c"); m.def<kAdd>("c"));
  EXPECT_REFUSED("mutates _0", m.def<kUnary>("d").vmap("e"); m.def<kUnary>("e").mutates("_0"));
}

}  // namespace
