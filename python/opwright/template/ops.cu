#include <opwright/kernel.hpp>

namespace ow = opwright;

OPWRIGHT_ELEMENTWISE(swiglu, (auto gate, auto up)) { return gate * ow::sigmoid(gate) * up; }

OPWRIGHT_LIBRARY(my_ops, m) { m.def(swiglu).dtypes<float, double>(); }
