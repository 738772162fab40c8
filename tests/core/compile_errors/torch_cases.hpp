// Mistakes in ATen ops. See driver.py for the format.
#include <map>
#include <string>

#include <opwright/torch.hpp>

using at::Tensor;

#ifdef UNSUPPORTED_PARAMETER
// says: opwright: the parameter or result shown here has a type that no schema can hold
// says: "table"
OPWRIGHT_OP(op, (const Tensor& x, const std::map<int, int>& table) -> Tensor) { return x; }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).fake(opwright::like("x")); }
#endif

#ifdef UNSUPPORTED_RESULT_OF_A_FUNCTION
// says: opwright: the parameter or result shown here has a type that no schema can hold
// says: float
float* op(const Tensor& x);
OPWRIGHT_LIBRARY(demo, m) { m.def<&op>("op", opwright::arg("x")); }
#endif

#ifdef DEFAULT_IS_A_CONSTANT
// says: opwright: the default of the parameter shown here is not a plain literal
// says: ow::arg("eps") = kEps
// says: "epsilon"
constexpr double kEps = 1e-6;
OPWRIGHT_OP(op, (const Tensor& x, double epsilon = kEps) -> Tensor) { return x + epsilon; }
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef CALL_TRUNCATES
// says: opwright: an argument does not convert to the type of its parameter
OPWRIGHT_OP(op, (const Tensor& x, int count) -> Tensor) { return x + count; }
Tensor call(const Tensor& x) { return op(x, 2.5); }
#endif

#ifdef CALL_HAS_TOO_MANY_ARGUMENTS
// says: opwright: the op has fewer arguments
OPWRIGHT_OP(op, (const Tensor& x) -> Tensor) { return x + 1; }
void call(const Tensor& x) { op(x, x); }
#endif
