// Types that cannot cross the stable ABI. See core/compile_errors/driver.py for the format.
#include <opwright/torch_stable.hpp>

using torch::stable::Tensor;

#ifdef LIST_OF_BOOL_RESULT
// says: opwright: the stable ABI cannot return a list of bool
std::optional<std::array<bool, 2>> op(const Tensor& x);
STABLE_TORCH_LIBRARY(demo, m) { opwright::def<&op>(m, "demo::op", opwright::arg("x")); }
#endif

#ifdef BORROWED_NARROW_ITEMS
// says: opwright: on the stable ABI, a HeaderOnlyArrayRef cannot have these items
Tensor op(torch::headeronly::HeaderOnlyArrayRef<int> sizes);
STABLE_TORCH_LIBRARY(demo, m) { opwright::def<&op>(m, "demo::op", opwright::arg("x")); }
#endif

#ifdef REFERENCE_IN_A_TUPLE
// says: opwright: on the stable ABI, results are returned by value
std::tuple<Tensor&, int> op(Tensor& x);
STABLE_TORCH_LIBRARY(demo, m) { opwright::def<&op>(m, "demo::op", opwright::arg("x")); }
#endif

#ifdef CONVERTED_ITEMS
// says: opwright: the stable ABI takes no type with an opwright::Convert
enum class Mode {};
template <>
struct opwright::Convert<Mode> {
  using As = int64_t;
};
std::vector<Mode> op(const Tensor& x);
STABLE_TORCH_LIBRARY(demo, m) { opwright::def<&op>(m, "demo::op", opwright::arg("x")); }
#endif

#ifdef TUPLE_IN_A_LIST
// says: opwright: the parameter or result shown here has a type that no schema can hold
Tensor op(std::vector<std::tuple<int, int>> ranges);
STABLE_TORCH_LIBRARY(demo, m) { opwright::def<&op>(m, "demo::op", opwright::arg("x")); }
#endif
