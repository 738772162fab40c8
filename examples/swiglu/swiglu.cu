#include <opwright/kernel.hpp>
namespace ow = opwright;

OPWRIGHT_ELEMENTWISE(swiglu, (auto gate, auto up)) { return gate * ow::sigmoid(gate) * up; }

OPWRIGHT_LIBRARY(examples, m) { m.def(swiglu).dtypes<float, double, ow::float16, ow::bfloat16>(); }
