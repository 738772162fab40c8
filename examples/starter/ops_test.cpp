#include <opwright/testing.hpp>

TEST(MyOps, Swiglu) {
  const auto formula = [](const at::Tensor& gate, const at::Tensor& up) {
    return gate * gate.sigmoid() * up;
  };
  EXPECT_TRUE(opwright::testing::check("my_ops::swiglu").reference(formula));
}
