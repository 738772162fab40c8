// The GPU kernels of the examples, emulated, against their CPU kernels.
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include "host.hpp"

namespace emulator {
namespace {

using std::nullopt;
using testing::HasSubstr;

constexpr opwright_dtype kFloat = OPWRIGHT_FLOAT32;

struct Product {
  int64_t batch, m, k, n;

  Arguments arguments(opwright_dtype dtype) const {
    return {Array::random(dtype, {batch, m, k}), Array::random(dtype, {batch, k, n})};
  }
};

struct Attention {
  int64_t batch, n, m, d, e;
  bool causal;
  Argument scale = nullopt;

  Arguments arguments(opwright_dtype dtype) const {
    return {Array::random(dtype, {batch, n, d}), Array::random(dtype, {batch, m, d}),
            Array::random(dtype, {batch, m, e}), causal, scale};
  }
};

std::string text(const Product& p) { return testing::PrintToString(std::tie(p.m, p.k, p.n)); }
std::string text(const Attention& a) {
  return testing::PrintToString(std::tie(a.n, a.m, a.d, a.e, a.causal));
}

// Each list starts with the one case that every dtype runs.
const std::vector<Product> kProducts{{2, 19, 35, 21}, {1, 65, 17, 130}, {1, 64, 32, 64},
                                     {3, 1, 1, 1},    {1, 5, 0, 3},     {2, 0, 4, 3},
                                     {0, 3, 4, 5}};
const std::vector<Attention> kAttentions{
    {2, 9, 70, 11, 5, false, 2.0}, {1, 70, 131, 5, 3, true}, {1, 131, 66, 3, 4, true, -3.0},
    {1, 3, 5, 67, 70, false},      {1, 1, 1, 1, 1, true},    {1, 3, 0, 4, 2, false},
    {1, 3, 4, 0, 2, false},        {1, 3, 4, 2, 0, true},    {2, 0, 4, 2, 2, false}};

/// Attention whose first 64 keys score -infinity, and whose last query has a NaN.
/// Three queries at each position, behind 50 keys.
Arguments grouped_attention(opwright_dtype dtype) {
  Arguments arguments = Attention{1, 75, 75, 8, 8, true}.arguments(dtype);
  arguments.insert(arguments.end(), {int64_t{3}, int64_t{50}});
  return arguments;
}

Arguments attention_with_special_values(opwright_dtype dtype) {
  std::vector<double> q(size_t{3} * 8, 1);
  q.back() = NAN;
  std::vector<double> k = Array::random(dtype, {70, 8}).values();
  for (size_t key = 0; key < 64; ++key) k[key * 8] = -HUGE_VAL;
  return {Array(dtype, {3, 8}, q), Array(dtype, {70, 8}, k), Array::random(dtype, {70, 8}), false,
          nullopt};
}

class OnEachGpu : public testing::TestWithParam<std::string> {
 protected:
  static std::vector<opwright_dtype> other_floats() {
    if (GetParam() == "MPS") return {OPWRIGHT_FLOAT16, OPWRIGHT_BFLOAT16};
    return {OPWRIGHT_FLOAT16, OPWRIGHT_BFLOAT16, OPWRIGHT_FLOAT64};
  }

  static auto matches(const std::string& op, const Arguments& arguments) {
    return matches_cpu("examples::" + op, GetParam(), arguments);
  }
};

INSTANTIATE_TEST_SUITE_P(Emulated, OnEachGpu, testing::Values("CUDA", "MPS"),
                         [](const auto& info) { return info.param; });

TEST_P(OnEachGpu, Addition) {
  for (const int64_t size : {0, 1, 256, 1000}) {
    const Array x = Array::random(kFloat, {size});
    EXPECT_TRUE(matches("add", {x, Array::random(kFloat, {size})})) << size;
    EXPECT_TRUE(matches("add_backward", {x})) << size;
    EXPECT_TRUE(matches("add_constant", {x, 2.5})) << size;
    EXPECT_TRUE(matches("add_constant_backward", {x})) << size;
  }
  for (const opwright_dtype dtype : {OPWRIGHT_BFLOAT16, OPWRIGHT_INT64}) {
    EXPECT_TRUE(matches("add", {Array::random(dtype, {3, 5}), Array::random(dtype, {3, 5})}));
  }
}

TEST_P(OnEachGpu, AddingAFractionToIntegersIsAnError) {
  EXPECT_THAT(error_of("examples::add_constant", GetParam(), {Array(OPWRIGHT_INT32, {2}), 0.5}),
              HasSubstr(GetParam() == "MPS" ? "only floating-point tensors" : "a whole value"));
}

TEST_P(OnEachGpu, Grayscale) {
  EXPECT_TRUE(matches("grayscale", {Array::random(OPWRIGHT_UINT8, {2, 33, 47, 3})}));
}

TEST_P(OnEachGpu, Matmul) {
  for (const Product& product : kProducts) {
    EXPECT_TRUE(matches("matmul", product.arguments(kFloat))) << text(product);
  }
  for (const opwright_dtype dtype : other_floats()) {
    EXPECT_TRUE(matches("matmul", kProducts[0].arguments(dtype))) << dtype;
  }
}

TEST_P(OnEachGpu, Attention) {
  for (const Attention& attention : kAttentions) {
    EXPECT_TRUE(matches("attention", attention.arguments(kFloat))) << text(attention);
  }
  for (const opwright_dtype dtype : other_floats()) {
    EXPECT_TRUE(matches("attention", kAttentions[0].arguments(dtype))) << dtype;
  }
  EXPECT_TRUE(matches("attention", attention_with_special_values(kFloat)));
  EXPECT_TRUE(matches("attention", grouped_attention(kFloat)));
}

TEST(EmulatedCuda, MatmulBackward) {
  const auto matches = [](const Product& product, opwright_dtype dtype) {
    Arguments arguments = product.arguments(dtype);
    arguments.insert(arguments.begin(),
                     Array::random(dtype, {product.batch, product.m, product.n}));
    return matches_cpu("examples::matmul_backward", "CUDA", arguments);
  };
  for (const Product& product : kProducts) EXPECT_TRUE(matches(product, kFloat)) << text(product);
  EXPECT_TRUE(matches(kProducts[0], OPWRIGHT_BFLOAT16));
}

TEST(EmulatedCuda, AttentionBackward) {
  const auto matches = [](Arguments in) {
    const Arrays saved = call("examples::attention", "CPU", in);
    in.insert(in.begin() + 3, saved.begin(), saved.end());
    in.insert(in.begin(), Array::random(saved[0].dtype, saved[0].sizes));
    return matches_cpu("examples::attention_backward", "CUDA", in);
  };
  for (const Attention& attention : kAttentions) {
    EXPECT_TRUE(matches(attention.arguments(kFloat))) << text(attention);
  }
  EXPECT_TRUE(matches(kAttentions[0].arguments(OPWRIGHT_FLOAT16)));
  EXPECT_TRUE(matches(kAttentions[0].arguments(OPWRIGHT_FLOAT64)));
  EXPECT_TRUE(matches(grouped_attention(kFloat)));
}

TEST(EmulatedCuda, RoiAlign) {
  const Array rois(kFloat, {2, 5}, {0, 0.5, 1, 7, 6, 1, -3, 2, 12, 20});
  EXPECT_TRUE(matches_cpu(
      "examples::roi_align", "CUDA",
      {Array::random(kFloat, {2, 3, 9, 8}), rois, int64_t{3}, int64_t{2}, 0.9, int64_t{0}}));
  EXPECT_TRUE(matches_cpu("examples::roi_align_backward", "CUDA",
                          {Array::random(kFloat, {2, 3, 3, 2}), rois, int64_t{2}, int64_t{9},
                           int64_t{8}, 0.9, int64_t{2}}));
}

class ModelledTensorCores : public testing::Test {
 protected:
  void SetUp() override { setenv(kSetting, "1", 1); }
  void TearDown() override {
    unsetenv(kSetting);
    cuda = {};
  }

  static bool uses_them(const std::string& op, const Arguments& arguments) {
    cuda.tensor_core_products = 0;
    call(op, "CUDA", arguments);
    return cuda.tensor_core_products > 0;
  }

  static testing::AssertionResult matches(const std::string& op, const Arguments& arguments) {
    cuda.tensor_core_products = 0;
    testing::AssertionResult result = matches_cpu(op, "CUDA", arguments);
    if (cuda.tensor_core_products == 0) return testing::AssertionFailure() << "they were not used";
    return result;
  }

  static constexpr const char* kSetting = "OPWRIGHT_EXAMPLES_TENSOR_CORES";
};

TEST_F(ModelledTensorCores, Matmul) {
  EXPECT_TRUE(matches("examples::matmul", Product{1, 101, 136, 104}.arguments(OPWRIGHT_BFLOAT16)));
  EXPECT_TRUE(matches("examples::matmul", Product{2, 129, 8, 136}.arguments(OPWRIGHT_FLOAT16)));
}

TEST_F(ModelledTensorCores, Attention) {
  const std::string op = "examples::attention";
  EXPECT_TRUE(matches(op, Attention{1, 131, 135, 40, 64, true}.arguments(OPWRIGHT_BFLOAT16)));
  EXPECT_TRUE(matches(op, Attention{2, 37, 33, 128, 120, false, -0.5}.arguments(OPWRIGHT_FLOAT16)));
  EXPECT_TRUE(matches(op, attention_with_special_values(OPWRIGHT_FLOAT16)));
  EXPECT_TRUE(matches(op, grouped_attention(OPWRIGHT_FLOAT16)));
}

TEST_F(ModelledTensorCores, AreUsedOnlyOnRequestAndWhereTheyFit) {
  const Arguments fitting = Product{1, 3, 8, 8}.arguments(OPWRIGHT_FLOAT16);
  EXPECT_TRUE(uses_them("examples::matmul", fitting));
  EXPECT_FALSE(uses_them("examples::matmul", Product{1, 3, 9, 8}.arguments(OPWRIGHT_FLOAT16)));
  EXPECT_FALSE(uses_them("examples::matmul", Product{1, 3, 8, 9}.arguments(OPWRIGHT_FLOAT16)));
  EXPECT_FALSE(uses_them("examples::attention",
                         Attention{1, 2, 2, 136, 8, false}.arguments(OPWRIGHT_FLOAT16)));
  cuda.ptx_version = 75;
  EXPECT_FALSE(uses_them("examples::matmul", fitting));
  cuda.ptx_version = 80;
  unsetenv(kSetting);
  EXPECT_FALSE(uses_them("examples::matmul", fitting));
}

}  // namespace
}  // namespace emulator
