// Mistakes that the core refuses at compile time. driver.py describes the format.
#include <map>

#include <opwright/opwright.hpp>

#include "../stand_in_host.hpp"

namespace ow = opwright;
using opwright::In, opwright::InOut, opwright::Out;

constexpr double kEps = 1e-6;
OPWRIGHT_KERNEL(valid, (In<T, "n"> x, Out<T, "n"> out, int k = 1)) { out[k] = x[k]; }

#ifdef UNSUPPORTED_PORTABLE_TYPE
// says: opwright: the parameter shown here has a type that a portable kernel cannot
// says: "weights"
// says: specialise opwright::Convert
OPWRIGHT_KERNEL(op, (Out<T, "3"> out, std::map<int, int> weights, int* other)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>().doc("The chain goes on."); }
#endif

#ifdef SCALAR_OF_TYPE_T
// says: "alpha"
// says: double, not T
OPWRIGHT_KERNEL(op, (InOut<T, "n"> x, T alpha)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>(); }
#endif

#ifdef SCALAR_THAT_DEPENDS_ON_T
// says: opwright: an op has one schema, so only the types of views can depend on T
OPWRIGHT_KERNEL(op, (InOut<T, "n"> x, ow::acc_t<T> alpha)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float, int>(); }
#endif

#ifdef VIEW_BY_REFERENCE
// says: "result"
// says: by value or const reference
OPWRIGHT_KERNEL(op, (Out<float, "3"> & result)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef OPTIONAL_LIST
// says: "extra"
// says: a std::optional or opwright::List of one
OPWRIGHT_KERNEL(op, (std::optional<ow::List<In<float, "3">>> extra)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef TOO_FEW_LISTS_OF_TYPES
// says: opwright: give one list for each type variable
OPWRIGHT_KERNEL_TEMPLATE((T, I), op, (InOut<T, "n"> x, In<I, "n"> ids)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>(); }
#endif

#ifdef COMPLEX_OF_HALVES
// says: opwright: the parts of a complex are float or double
OPWRIGHT_KERNEL(op, (InOut<ow::complex<T>, "n"> x)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<ow::float16>(); }
#endif

#ifdef COMPLEX_FORMULA
// says: opwright: a formula takes no complex numbers
OPWRIGHT_ELEMENTWISE(op, (auto x)) { return x; }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<ow::complex<float>>(); }
#endif

#ifdef BROADCAST_OUT
// says: opwright: `broadcast` is for In
Out<float, "m n", ow::broadcast> view;
#endif

#ifdef UNSUPPORTED_ATEN_TYPE
// says: opwright: the parameter or result shown here has a type that no schema can hold
// says: map<int, int
OPWRIGHT_LIBRARY(demo, m) { m.def<kFunction<Tensor(Tensor, std::map<int, int>)>>("op"); }
#endif

#ifdef UNREADABLE_DEFAULT
// says: opwright: the default of the parameter shown here is not a plain literal
// says: "tolerance"
OPWRIGHT_KERNEL(op, (Out<float, "3"> out, int n = 1, double tolerance = kEps)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef VALUE_THAT_IS_NO_DEFAULT
// says: opwright: this value cannot be a default
OPWRIGHT_LIBRARY(demo, m) { m.def(valid, ow::arg("k") = nullptr); }
#endif

#ifdef UNREADABLE_PARAMETER_LIST
// says: opwright: the parameter list could not be read
OPWRIGHT_KERNEL(op, (std::array<int, 1 < 2> a, Out<float, "3"> out)) {}
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef TOO_MANY_PARAMETERS
// says: opwright: an op takes at most 128 parameters
#define FOUR(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
OPWRIGHT_LIBRARY(demo, m) { m.def<kFunction<int(int, FOUR(FOUR(FOUR(int, int))))>>("op"); }
#endif

#ifdef SHAPE_TEXT_TOO_LONG
// says: opwright: shape text has at most 96 characters
#define SIXTEEN "abcdefghijklmno "
In<float, SIXTEEN SIXTEEN SIXTEEN SIXTEEN SIXTEEN SIXTEEN "p"> view;
#endif

#ifdef REMAINDER_IN_SHAPE_TEXT
// says: opwright: shape text is names and integers
// says: compute it with .shape()
In<float, "n%2"> view;
#endif

#ifdef LATE_ELLIPSIS
// says: opwright: "..." can only stand once
In<float, "n ..."> view;
#endif

#ifdef TOO_MANY_DIMENSIONS
// says: opwright: shape text has at most 8 dimensions
In<float, "a b c d e f g h i"> view;
#endif

#ifdef UNSUPPORTED_ELEMENT
// says: opwright: the elements of a view are
In<long double, "n"> view;
#endif

#ifdef ZEROED_INPUT
// says: opwright: `zeroed` and `saved_only` are for Out
In<float, "n", ow::zeroed> view;
#endif

#ifdef TOO_FEW_INDICES
// says: opwright: a view takes one index per dimension
float first(In<float, "... n"> x) { return x(0); }
#endif

#ifdef REAL_INDEX
// says: opwright: an index must be an integer
float first(In<float, "n"> x) { return x(0.5); }
#endif

#ifdef WRITING_TO_AN_INPUT
// says: assign
void clear(In<float, "n"> x) { x[0] = 0; }
#endif

#ifdef DIM_AS_AN_INTEGER
// says: Dim
int64_t size(ow::Dims& d) { return d["n"]; }
#endif

#ifdef SCRATCH_OF_OBJECTS
// says: opwright: scratch memory holds plain data
void kernel(ow::Context<ow::Device::cpu> ctx) { ctx.scratch<std::string>(1); }
#endif

#ifdef GPU_LOOP_THAT_CAPTURES_A_VECTOR
// says: opwright: a loop captures an object
void check() { ow::detail::require_plain_captures<std::vector<double>>(); }
#endif

#ifdef CUDA_KERNEL_WITHOUT_NVCC
// says: opwright: compile a CUDA kernel with nvcc
OPWRIGHT_CUDA_KERNEL(op, (Out<float, "3"> out)) {
  ctx.parallel_for(3, [=](int64_t i) { out[i] = 0; });
}
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef CPU_KERNEL_FOR_CUDA
// says: opwright: this kernel is not built for that device
OPWRIGHT_LIBRARY(demo, m) { m.impl("op").cuda(valid); }
#endif

#ifdef KERNEL_THAT_RETURNS
// says: opwright: a portable kernel returns void
int kernel(ow::Context<ow::Device::cpu> ctx, Out<float, "3"> out);
OPWRIGHT_LIBRARY(demo, m) { m.def<&kernel>("op"); }
#endif

#ifdef UNSUPPORTED_DTYPE
// says: opwright: dtypes are bool, integers
OPWRIGHT_LIBRARY(demo, m) { m.def(valid).dtypes<float, std::string>(); }
#endif

#ifdef FUNCTION_WITHOUT_A_NAME
// says: opwright: m.def(op) takes what OPWRIGHT_OP or OPWRIGHT_KERNEL declares
Tensor function(Tensor x);
OPWRIGHT_LIBRARY(demo, m) { m.def(&function).doc("The chain goes on."); }
#endif

#ifdef FUNCTION_AS_A_BACKWARD
// says: opwright: a plain function has no parameter names to bind
Tensor function(Tensor x);
OPWRIGHT_LIBRARY(demo, m) { m.def(valid).backward(&function).dtypes<float>(); }
#endif

#ifdef LAMBDA_AS_A_KERNEL
// says: opwright: this is neither a portable kernel nor an ATen function
OPWRIGHT_LIBRARY(demo, m) {
  m.impl("op").cpu([](Tensor x) { return x; });
}
#endif

#ifdef FORMULA_WITHOUT_A_TENSOR
// says: opwright: a formula needs a tensor
OPWRIGHT_ELEMENTWISE(op, (double x)) { return x; }
#endif

#ifdef FORMULA_WITH_TOO_MANY_TENSORS
// says: opwright: a formula takes at most 12 tensors
OPWRIGHT_ELEMENTWISE(op, (auto, auto, auto, auto, auto, auto, auto, auto, auto, auto, auto, auto,
                          auto)) {
  return 1;
}
#endif

#ifdef FORMULA_WITH_A_VIEW
// says: opwright: a formula takes `auto` for each tensor
OPWRIGHT_ELEMENTWISE(op, (auto x, In<float, "n"> table)) { return x; }
#endif

#ifdef FORMULA_WITH_A_SCALAR_THAT_DEPENDS_ON_T
// says: opwright: an op has one schema, so no scalar's type can depend on T
OPWRIGHT_ELEMENTWISE(op, (auto x, ow::acc_t<T> alpha)) { return alpha * x; }
#endif

#ifdef REDUCTION_IN_AN_ELEMENTWISE_FORMULA
// says: opwright: an elementwise formula has no reductions. Declare it with
// says: OPWRIGHT_ROWWISE
OPWRIGHT_ELEMENTWISE(op, (auto x)) { return x / ow::sum(x); }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>(); }
#endif

#ifdef PER_ROW_IN_AN_ELEMENTWISE_FORMULA
// says: opwright: an elementwise formula has no rows. Declare it with OPWRIGHT_ROWWISE
OPWRIGHT_ELEMENTWISE(op, (auto x)) { return ow::per_row(x); }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>(); }
#endif

#ifdef ROWWISE_FORMULA_OF_INTEGERS
// says: opwright: a rowwise formula computes with real numbers
OPWRIGHT_ROWWISE(op, (auto x)) { return ow::sum(x); }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<int>(); }
#endif

#ifdef FORMULA_WHOSE_RETURNS_DIFFER
// says: opwright: each `return` of a formula gives as many results
OPWRIGHT_ELEMENTWISE(op, (auto x)) {
  if (x < 0) return 0;
  return ow::results(x, x);
}
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>(); }
#endif

#ifdef FORMULA_WITH_TOO_MANY_RESULTS
// says: opwright: a formula has from 1 to 8 results
const auto too_many = ow::results(1, 2, 3, 4, 5, 6, 7, 8, 9);
#endif

#ifdef FORMULA_WITH_A_COMPLEX_TENSOR
// says: opwright: ow::Of takes bool, an integer type or a floating-point type
ow::Of<ow::complex<float>> element;
#endif

#ifdef FORMULA_THAT_DROPS_A_DERIVATIVE
// says: opwright: a tensor in a formula is no plain number
OPWRIGHT_ELEMENTWISE(op, (auto x)) { return float(x); }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>(); }
#endif

#ifdef FORMULA_THAT_CUTS_A_REAL
// says: opwright: with an integer dtype, a formula would cut this real number
OPWRIGHT_ELEMENTWISE(op, (auto x)) { return 0.5 * x; }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<int>(); }
#endif

#ifdef FORMULA_THAT_DIVIDES_INTEGERS
// says: opwright: a formula cannot divide integers
OPWRIGHT_ELEMENTWISE(op, (auto x, auto y)) { return x / y; }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<int>(); }
#endif

#ifdef ROW_OF_STRINGS
// says: opwright: a reduction combines numbers, or plain structs of them
inline void join(ow::Row row) {
  const auto text = [](int64_t j) { return std::to_string(j); };
  row.reduce(3, "", text, [](const std::string& a, const std::string& b) { return a + b; });
}
#endif

#ifdef ATOMIC_ADD_OF_A_NARROW_FLOAT
// says: opwright: atomic_add would round this narrow float after each term
// says: ow::summed
OPWRIGHT_KERNEL(op, (InOut<T, "n"> x)) { ow::atomic_add(x[0], 1); }
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float, ow::bfloat16>(); }
#endif

#ifdef SUMMED_IN
// says: opwright: `summed` is for an Out or InOut
In<float, "n", ow::summed> view;
#endif

#ifdef SUMMED_IS_ASSIGNED
// says: opwright: a summed tensor has only +=. It cannot be assigned to
OPWRIGHT_KERNEL(op, (Out<float, "3", ow::summed> out)) { out[0] = 1; }
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef SUMMED_IS_COPIED
// says: opwright: a summed tensor has only +=. It cannot be assigned to
OPWRIGHT_KERNEL(op, (Out<float, "3", ow::summed> out)) { out[0] = out[1]; }
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef SUMMED_IS_READ
// says: opwright: a summed tensor has only +=. It cannot be read
OPWRIGHT_KERNEL(op, (Out<float, "3", ow::summed> out, Out<float, ""> first)) { first() = out[0]; }
OPWRIGHT_LIBRARY(demo, m) { m.def(op); }
#endif

#ifdef FIVE_DIMENSIONS
// says: opwright: a loop has at most four dimensions
OPWRIGHT_KERNEL(op, (InOut<T, "n"> x)) {
  ctx.parallel_for({2, 2, 2, 2, 2}, [=](auto...) {});
}
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>(); }
#endif

#ifdef ONE_INDEX_FOR_TWO_SIZES
// says: opwright: the body of a loop takes one index for each of its sizes
OPWRIGHT_KERNEL(op, (InOut<T, "n"> x)) {
  ctx.parallel_for({2, 2}, [=](int64_t i) { x[i] = 0; });
}
OPWRIGHT_LIBRARY(demo, m) { m.def(op).dtypes<float>(); }
#endif

#ifdef LOCAL_STRINGS
// says: opwright: row.local holds plain data
void keep(ow::Row row) { row.local<std::string>(1); }
#endif
