// Shape text and shape functions: what they accept, what they infer, and what they say.
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>

#include "support.hpp"
#include "thread_host.hpp"

#pragma GCC diagnostic ignored "-Wunused-parameter"

namespace {

using namespace ow::detail;
using ow::Dims;

TEST(ShapeText, HasASmallGrammar) {
  EXPECT_EQ(parse_shape("").rank(), 0U);
  EXPECT_EQ(parse_shape(" ...  h_2 0 9223372036854775807 ").rank(), 4U);
  EXPECT_EQ(parse_shape("... a b c d e f g").rank(), kMaxViewRank);
  EXPECT_EQ(parse_shape("... a b c d e f g h").fault, ShapeFault::too_many_dimensions);
  EXPECT_EQ(parse_shape("... n+1 (h + 2*g) * d d/2").rank(), 4U);
  EXPECT_EQ(parse_shape("n ...").fault, ShapeFault::late_ellipsis);
  EXPECT_EQ(parse_shape("... ...").fault, ShapeFault::late_ellipsis);
  for (const char* text :
       {"m,n", "2n", "n -1", "n+ 1", "n+", "(n", "n)", "()", "2(n)", "n%2", "(((((((((n)))))))))",
        "-1", "03", "...n", "..", "a\tb", "9223372036854775808"}) {
    EXPECT_EQ(parse_shape(text).fault, ShapeFault::bad_word) << text;
  }
}

TEST(ShapeText, KeepsAll96Characters) {
#define LONGEST                                                                                  \
  "a234567890123456789012345678901234567890 b2345678901234567890123456789012345678901234567890 " \
  "last"
  constexpr std::string_view kText = In<float, LONGEST>::Shape::text;
  EXPECT_EQ(kText, LONGEST);
  EXPECT_EQ(kText.size(), kMaxShapeText);
}

// NOLINTBEGIN(misc-unused-parameters): only the signatures matter.
OPWRIGHT_KERNEL(matmul, (In<T, "... m k"> a, In<T, "... k n"> b, Out<T, "... m n"> c,
                         std::optional<In<T, "n">> bias = std::nullopt)) {}
OPWRIGHT_KERNEL(pool, (In<float, "h h 3"> image, In<float, "rows"> weights,
                       Out<float, "rows columns 2"> out, int rows, int columns)) {}
OPWRIGHT_KERNEL(windows,
                (In<float, "n"> x, Out<float, "count size"> out, int64_t size, int64_t step)) {}
OPWRIGHT_KERNEL(halves, (In<float, "n"> x, In<float, "half"> y, Out<float, ""> out)) {}
OPWRIGHT_KERNEL(by_optional, (std::optional<In<float, "n">> x, Out<float, "n"> out)) {}
OPWRIGHT_KERNEL(batch_from_nowhere, (In<float, "n"> x, Out<float, "... n"> out)) {}
OPWRIGHT_KERNEL(split, (In<float, "(h + 2*g) * d"> qkv, In<float, "g*d"> k, In<float, "d"> x,
                        Out<float, "h 12/g h-g"> out,
                        std::optional<In<float, "d/2">> half = std::nullopt)) {}
OPWRIGHT_KERNEL(flat, (In<float, "h*w"> x, Out<float, "h*w"> out)) {}
OPWRIGHT_KERNEL(unflat, (In<float, "h*w"> x, Out<float, "h+1"> out)) {}
OPWRIGHT_KERNEL(two_sizes, (In<float, "a"> x, In<float, "b"> y, Out<float, ""> out)) {}
OPWRIGHT_KERNEL(first_of, (ow::List<In<float, "n">> xs, Out<float, "n"> out)) {}
OPWRIGHT_KERNEL(real_size, (Out<float, "n"> out, double n)) {}
// NOLINTEND(misc-unused-parameters)

Numbers shape_of(const char* name, const std::vector<Given>& given) {
  return call(op_named(name), given)[0].sizes;
}

TEST(Sizes, ArithmeticIsSolvedInAnyOrder) {
  DEFINE(m.def(split); m.def(flat));
  const auto split_of = [](int64_t qkv, int64_t k, int64_t d) {
    return shape_of("split", {Array::of({qkv}), Array::of({k}), Array::of({d})});
  };
  // The odd d is no fault while `half` is left out.
  EXPECT_THAT(split_of(75, 15, 5), ElementsAre(9, 4, 6));
  EXPECT_ERROR("(h+2*g)*d = 76 (from qkv), which no whole size gives (g = 3, d = 5)",
               split_of(76, 15, 5));
  EXPECT_ERROR("12/g must be whole, but 12 does not divide by 5", split_of(75, 25, 5));
  EXPECT_ERROR("out would have a negative size: h-g = -2", split_of(35, 15, 5));
  EXPECT_ERROR(
      "d/2 must be whole, but 5 does not divide by 2",
      shape_of("split", {Array::of({75}), Array::of({15}), Array::of({5}), Array::of({2})}));
  EXPECT_THAT(shape_of("flat", {Array::of({7})}), ElementsAre(7));
  EXPECT_REFUSED("in the shape of out, h is not known", m.def(unflat));
  EXPECT_REFUSED("Each tensor of a list has its own", m.def(first_of));
}

TEST(Sizes, ConditionsCompareAsNumbersDo) {
  const auto expect_alike = [](const char* name, auto compare) {
    const auto require = [&](Dims& d) { d.require(compare(d["a"], d["b"]), "no"); };
    ASSERT_EQ(define([&](ow::Library& m) { m.def(two_sizes).name(name).shape(require); }), "");
    for (const int64_t a : {1, 2, 3}) {
      const auto run = [&] { shape_of(name, {Array::of({a}), Array::of({2})}); };
      if (compare(a, 2)) {
        EXPECT_NO_THROW(run()) << name << a;
      } else {
        EXPECT_ERROR("no (a = ", run());
      }
    }
  };
  expect_alike("eq", [](const auto& a, const auto& b) { return a == b; });
  expect_alike("ne", [](const auto& a, const auto& b) { return a != b; });
  expect_alike("lt", [](const auto& a, const auto& b) { return a < b; });
  expect_alike("le", [](const auto& a, const auto& b) { return a <= b; });
  expect_alike("gt", [](const auto& a, const auto& b) { return a > b; });
  expect_alike("ge", [](const auto& a, const auto& b) { return a >= b; });
  EXPECT_REFUSED("c is not known",
                 m.def(two_sizes).shape([](Dims& d) { d.require(d["c"] > 0, "no"); }));
}

TEST(Sizes, FollowTheText) {
  DEFINE(m.def(matmul).dtypes<float>(); m.def(pool));
  EXPECT_THAT(shape_of("matmul", {Array::of({3, 4}), Array::of({4, 5})}), ElementsAre(3, 5));
  EXPECT_THAT(
      shape_of("matmul", {Array::of({2, 0, 3, 4}), Array::of({2, 0, 4, 5}), Array::of({5})}),
      ElementsAre(2, 0, 3, 5));
  EXPECT_THAT(shape_of("pool", {Array::of({2, 2, 3}), Array::of({6}), "6", "0"}),
              ElementsAre(6, 0, 2));
}

TEST(Sizes, DotsStandForAnyRank) {
  DEFINE(m.def(matmul).dtypes<float>());
  const Array deep = Array::of(Numbers(70, 1));
  EXPECT_EQ(shape_of("matmul", {deep, deep}), deep.sizes);
}

TEST(Sizes, ErrorsShowExpectedAndFound) {
  DEFINE(m.def(matmul).dtypes<float>(); m.def(pool));
  EXPECT_EQ(error_of([] { shape_of("matmul", {Array::of({3, 4}), Array::of({5, 6})}); }),
            "b has 5 rows, but k = 4 (from a)\n"
            "  expected  a: [..., m, k]  b: [..., k, n]\n"
            "  got       a: [3, 4]  b: [5, 6]");
  const Array square = Array::of({2, 2});
  EXPECT_ERROR("a has rank 1, but needs rank 2 or more",
               shape_of("matmul", {Array::of({2}), square}));
  EXPECT_ERROR("b has ... = [1], but ... = [] (from a)",
               shape_of("matmul", {square, Array::of({1, 2, 2})}));
  EXPECT_ERROR("b has ... = [3, 2], but ... = [2, 3] (from a)",
               shape_of("matmul", {Array::of({2, 3, 1, 1}), Array::of({3, 2, 1, 1})}));
  EXPECT_ERROR("bias has 3 in dimension 0, but n = 2 (from b)",
               shape_of("matmul", {square, square, Array::of({3})}));

  const auto pool_with = [](const Numbers& image, const char* rows, const char* columns) {
    shape_of("pool", {Array::of(image), Array::of({6}), rows, columns});
  };
  EXPECT_ERROR("image has rank 4, but needs rank 3\n", pool_with({1, 2, 2, 3}, "6", "1"));
  EXPECT_ERROR("image has 1 in dimension 1, but h = 2 (from image)",
               pool_with({2, 1, 3}, "6", "1"));
  EXPECT_ERROR("image has 4 in dimension 2, but needs 3", pool_with({2, 2, 4}, "6", "1"));
  EXPECT_ERROR("weights has 6 in dimension 0, but rows = 5 (from rows)",
               pool_with({2, 2, 3}, "5", "1"));
  EXPECT_ERROR("out would have a negative size: columns = -1", pool_with({2, 2, 3}, "6", "-1"));
}

TEST(Sizes, ARenamedArgumentStillGivesItsSize) {
  DEFINE(m.def(pool, arg("image"), arg("weights"), arg("r"), arg("c")));
  EXPECT_ERROR("rows = 5 (from r)",
               shape_of("pool", {Array::of({2, 2, 3}), Array::of({6}), "5", "1"}));
}

TEST(ShapeFunction, ComputesWhatTextCannotSay) {
  DEFINE(m.def(windows).shape([](Dims& d) { d["count"] = (d["n"] - d["size"]) / d["step"] + 1; }));
  EXPECT_THAT(shape_of("windows", {Array::of({10}), "4", "3"}), ElementsAre(3, 4));
  EXPECT_THAT(shape_of("windows", {Array::of({3}), "4", "3"}), ElementsAre(0, 4));
  EXPECT_ERROR("negative size: count = -1", shape_of("windows", {Array::of({0}), "4", "3"}));
  EXPECT_ERROR("the shape function divides 6 by zero",
               shape_of("windows", {Array::of({10}), "4", "0"}));
}

TEST(ShapeFunction, HasMinMaxAndRemainder) {
  DEFINE(m.def(windows).shape([](Dims& d) {
    const ow::Dim padding = (0 - d["n"]) % d["step"];
    d["count"] = min(max(2 * padding, 1), INT64_MAX);
  }));
  EXPECT_THAT(shape_of("windows", {Array::of({9}), "1", "4"}), ElementsAre(6, 1));
  EXPECT_THAT(shape_of("windows", {Array::of({8}), "1", "4"}), ElementsAre(1, 1));
}

TEST(ShapeFunction, ChecksADimensionOfAnInput) {
  DEFINE(m.def(halves).shape([](Dims& d) { d["half"] = d["n"] / 2; }));
  EXPECT_THAT(shape_of("halves", {Array::of({5}), Array::of({2})}), ElementsAre());
  EXPECT_ERROR("half = 3 (from y), but the shape function gives 2",
               shape_of("halves", {Array::of({5}), Array::of({3})}));
}

TEST(ShapeFunction, DividesAsPythonDoes) {
  std::mt19937_64 random(3);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 2000; ++round) {
    const int64_t a = static_cast<int64_t>(random() % 201) - 100;
    const int64_t b = static_cast<int64_t>(random() % 9 + 1) * (round % 2 == 0 ? 1 : -1);
    const auto quotient =
        static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
    ASSERT_EQ(calculate('/', a, b), quotient) << a << " " << b;
    ASSERT_EQ(calculate('%', a, b), a - quotient * b) << a << " " << b;
  }
}

TEST(Limits, SizesThatOverflowAreRefused) {
  DEFINE(m.def(windows).shape([](Dims& d) { d["count"] = d["n"] * d["step"]; }));
  EXPECT_ERROR("a size overflows: 2 * 9223372036854775807",
               shape_of("windows", {Array::of({2}), "1", "9223372036854775807"}));
  EXPECT_ERROR("a size overflows", calculate('/', INT64_MIN, -1));
  EXPECT_ERROR("a size overflows", calculate('+', INT64_MAX, 1));
  EXPECT_EQ(calculate('%', INT64_MIN, -1), 0);

  const Numbers sizes{int64_t{1ULL << 31U}, int64_t{1ULL << 31U}, 0, 2};
  EXPECT_EQ(element_count({sizes.data(), 2}), int64_t{1ULL << 62U});
  EXPECT_EQ(element_count({sizes.data(), 3}), 0);
  EXPECT_ERROR("the number of elements overflows", element_count({sizes.data(), 4}));
}

TEST(ShapeDefinition, NeedsEveryResultToFollowFromTheArguments) {
  EXPECT_REFUSED("in the shape of out, count is not known", m.def(windows));
  EXPECT_REFUSED("in the shape of out, n is not known: no required input", m.def(by_optional));
  EXPECT_REFUSED("out has \"...\", but no required input has", m.def(batch_from_nowhere));
  EXPECT_REFUSED("the size n is named like an argument that is not a plain integer",
                 m.def(real_size));
  EXPECT_REFUSED("in the shape function, typo is not known",
                 m.def(windows).shape([](Dims& d) { d["count"] = d["typo"]; }));
  EXPECT_REFUSED("in the shape function, count is not known",
                 m.def(windows).shape([](Dims& d) { d["count"] = d["count"] + 1; }));
  EXPECT_REFUSED("sets typo, which is in no shape text",
                 m.def(windows).shape([](Dims& d) { d["typo"] = 1; }));
  EXPECT_REFUSED("gives no valid formula for count",
                 m.def(windows).shape([](Dims& d) { d["count"] = d["n + 1"]; }));
  EXPECT_REFUSED(
      "two shape functions set count", const auto one = [](Dims& d) { d["count"] = 1; };
      m.def(windows).shape(one).shape(one));
}

}  // namespace
