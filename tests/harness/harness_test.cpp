#include <ATen/ops/arange.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/tensor.h>
#include <gmock/gmock.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include <opwright/testing.hpp>
#include <opwright/testing/from_python.hpp>  // So that it is compiled and linted with the rest.

namespace {

using at::Tensor;
using opwright::testing::check;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor matrix() { return at::arange(1, 7, at::kFloat).view({2, 3}); }

TEST(Examples, Add) { EXPECT_TRUE(check("examples::add")); }

TEST(Examples, AddConstant) {
  EXPECT_TRUE(check("examples::add_constant").reference([](const Tensor& x, double value) {
    return x.add(value);
  }));
}

TEST(Examples, Grayscale) {
  EXPECT_TRUE(check("examples::grayscale"));
  EXPECT_TRUE(check("examples::grayscale_aten").sample(at::rand({5, 7, 3}).mul(255).to(at::kByte)));
}

TEST(Examples, Matmul) {
  EXPECT_TRUE(check("examples::matmul").reference([](const Tensor& a, const Tensor& b) {
    return a.matmul(b);
  }));
  EXPECT_TRUE(check("examples::matmul_backward"));
  EXPECT_TRUE(check("examples::matmul_aten").sample(matrix(), matrix().t()));
}

TEST(Examples, Attention) { EXPECT_TRUE(check("examples::attention")); }

TEST(Examples, FormulasAndRows) {
  for (const char* name : {"swiglu", "rms_norm", "softmax", "cross_entropy", "wave_step"}) {
    EXPECT_TRUE(check(std::string("examples::") + name));
  }
}

TEST(Examples, RoiAlign) {
  const Tensor rois = at::tensor({0.F, .5F, 1.F, 6.F, 4.F, 1.F, -2.F, 2.F, 9.F, 3.F}).view({2, 5});
  EXPECT_TRUE(check("examples::roi_align").sample(at::rand({2, 3, 5, 7}), rois, 2, 3, 1.0, 0));
}

TEST(Examples, Rotary) { EXPECT_TRUE(check("examples::rotary")); }

TEST(Examples, AdamW) {
  const auto list = [] { return std::vector{at::rand({5, 7}), at::rand({9000})}; };
  EXPECT_TRUE(check("examples::adamw").sample(list(), list(), list(), list(), 3));
}

TEST(Signatures, InputsAreDrawnForEveryKindOfParameter) {
  for (const char* name :
       {"embed", "convert", "quantize", "count_up", "mix", "complex_maths", "gated", "pair_sums",
        "share_heads", "masked", "masked_backward", "outer_sum", "halve_width", "descend",
        "squared_norms", "scale_rows", "dropout", "noise"}) {
    EXPECT_TRUE(check(std::string("signatures::") + name));
  }
  EXPECT_TRUE(check("signatures::dropout").sample(matrix()));
}

TEST(Examples, Nms) { EXPECT_TRUE(check("examples::nms").with("n", 50)); }

TEST(Harness, PassesListsMutationAndScalarResults) {
  EXPECT_TRUE(check("sound::scale_each")
                  .sample(std::vector{matrix(), at::rand({4})}, 3)
                  .dtypes({at::kDouble, at::kBFloat16}));
  EXPECT_TRUE(check("sound::double_and_count").sample(matrix()));
}

/// Expects that exactly one check fails, and returns its message.
std::string only_failure(const opwright::testing::Check& checks, const std::string& name) {
  const opwright::testing::Report report = checks.run();
  std::string names;
  std::string messages;
  for (const auto& failure : report.failures) {
    names += failure.check;
    messages += failure.message;
  }
  EXPECT_EQ(names, name) << messages;
  return messages;
}

TEST(Catches, AnUndeclaredWrite) {
  EXPECT_THAT(only_failure(check("broken::writes_input").sample(matrix()), "schema"),
              HasSubstr("not declared: x[0, 0] is 2, expected 1"));
}

TEST(Catches, AResultThatAliasesAnInput) {
  EXPECT_THAT(only_failure(check("broken::returns_input").sample(matrix()), "schema"),
              HasSubstr("the result out shares memory with the argument x"));
}

TEST(Catches, AWrongFake) {
  EXPECT_THAT(only_failure(check("broken::wrong_fake_size").sample(matrix()), "fake"),
              HasSubstr("the fake's out is float32 [1]"));
  EXPECT_THAT(only_failure(check("broken::wrong_fake_dtype").sample(matrix()), "fake"),
              HasSubstr("the fake's out is float64 [2, 3]"));
  EXPECT_THAT(only_failure(check("broken::wrong_fake_strides").sample(matrix()), "fake"),
              AllOf(HasSubstr("with x transposed"), HasSubstr("strides [3, 1]"),
                    HasSubstr("strides [1, 2]")));
}

TEST(Catches, IgnoredStridesAndOffsets) {
  EXPECT_THAT(only_failure(check("broken::ignores_strides"), "layout"),
              HasSubstr("with x transposed, out[0, 1] is"));
  EXPECT_THAT(only_failure(check("broken::ignores_offset").sample(matrix()), "layout"),
              HasSubstr("with x offset, out[0, 0] is 0, expected 2"));
}

TEST(Catches, UnwrittenOutput) {
  EXPECT_THAT(only_failure(check("broken::skips_last_element"), "unwritten"),
              HasSubstr("out[1, 2] is nan"));
  EXPECT_THAT(only_failure(check("broken::accumulates_into_garbage"), "unwritten"),
              HasSubstr("out[0, 0] is nan"));
}

TEST(Catches, AWritePastTheEnd) {
  EXPECT_THAT(only_failure(check("broken::writes_past_end"), "bounds"),
              HasSubstr("writes to out at the flat index 6, but it has 6 elements"));
}

TEST(Catches, AReadPastTheEnd) {
  EXPECT_THAT(only_failure(check("broken::reads_past_end"), "bounds"),
              HasSubstr("reads outside x. With other values there, out[1, 2] is nan"));
}

TEST(Catches, ARowThatWouldBeWrongOnAGpu) {
  EXPECT_THAT(only_failure(check("broken::shares_variable"), "rows"),
              HasSubstr("changes a variable of the body"));
}

TEST(HarnessDeathTest, ACrashNamesTheSizes) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto crashes = [](const Tensor& x, double /*value*/) {
    if (x.numel() == 0) std::raise(SIGFPE);
    return x;
  };
  EXPECT_DEATH((void)check("examples::add_constant").with("value", 0.0).reference(crashes).run(),
               R"(check of examples::add_constant \(reference\), with x: \w+ \[0\])");
}

TEST(Catches, WrongDerivatives) {
  EXPECT_THAT(only_failure(check("broken::wrong_gradient"), "gradient"),
              HasSubstr("the gradient of x[0, 0] is"));
  EXPECT_THAT(only_failure(check("broken::wrong_tangent"), "gradient"),
              HasSubstr("the jvp for x[0, 0] is"));
}

TEST(Catches, OneWrongDtype) {
  EXPECT_THAT(only_failure(check("broken::sums_in_half"), "dtype"), HasSubstr("x: float16"));
}

TEST(Catches, AWrongFormula) {
  const auto twice = [](const Tensor& x) { return x.mul(2); };
  EXPECT_THAT(only_failure(check("broken::wrong_formula").reference(twice), "reference"),
              HasSubstr("on cpu against the reference, out[0, 0] is"));
}

TEST(Catches, DependenceOnThreads) {
  EXPECT_THAT(only_failure(check("broken::depends_on_threads"), "threads"),
              ContainsRegex("on 2 threads against one, out\\[[0-9]+\\] is"));
}

TEST(Catches, SlicesThatAreNotIndependent) {
  EXPECT_THAT(only_failure(check("broken::mixes_slices"), "slices"),
              HasSubstr("for slice 3 of \"...\" alone against the whole, out[0] is"));
}

TEST(Harness, NamesTheInputsAndTheSeedThatRepeatsThem) {
  const auto message = [](int seed) {
    return only_failure(check("broken::mixes_slices").seed(seed), "slices");
  };
  EXPECT_THAT(message(41), AllOf(HasSubstr("broken::mixes_slices fails the slices check"),
                                 HasSubstr("inputs  x: float32 [2, 3, "), HasSubstr("seed    41")));
  EXPECT_EQ(message(41), message(41));
  EXPECT_NE(message(41).substr(0, 130), message(42).substr(0, 130));
}

TEST(Harness, FailsTheAssertionWithTheMessage) {
  const ::testing::AssertionResult result = check("broken::writes_past_end");
  EXPECT_FALSE(result);
  EXPECT_THAT(result.message(), HasSubstr("fails the bounds check"));
}

TEST(Harness, ReportsWhatItSkips) {
  const auto report = check("broken::wrong_gradient").skip("gradient").run();
  EXPECT_TRUE(report.failures.empty());
  EXPECT_THAT(report.skipped, Contains("gradient: turned off"));
  EXPECT_THAT(report.skipped, Contains(ContainsRegex("device: .*MPS")));
}

TEST(Harness, FixesDimensions) {
  EXPECT_THAT(only_failure(check("broken::mixes_slices").with("n", 4), "slices"),
              HasSubstr("x: float32 [2, 3, 4]"));
}

TEST(Harness, RefusesWhatItCannotCheck) {
  const auto refuses = [](const opwright::testing::Check& checks, const char* text) {
    EXPECT_THAT([&] { (void)checks.run(); }, ThrowsMessage<opwright::Error>(HasSubstr(text)));
  };
  refuses(check("examples::nothing"), "is not a registered op");
  refuses(check("broken::writes_input"), "Give one with .sample(...)");
  refuses(check("examples::add").with("z", 1), "names no argument and no dimension");
  refuses(check("examples::add").sample(matrix(), 1), "a sample has int for y");
  refuses(check("examples::add").sample(matrix()), "y is left out");
  refuses(check("examples::add").reference([](const Tensor& x) { return x; }), "another signature");
  EXPECT_THROW((void)check("examples::add").skip("speed"), opwright::Error);
}

}  // namespace
