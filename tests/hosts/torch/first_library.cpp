// Shares its namespace with second_library.cpp.
#include <opwright/opwright.hpp>

using opwright::Out;

OPWRIGHT_KERNEL(only_first, (Out<int, ""> out)) { out() = 1; }
OPWRIGHT_KERNEL(same_schema, (Out<int, ""> out)) { out() = 1; }
OPWRIGHT_KERNEL(other_schema, (Out<int, ""> out)) { out() = 1; }

OPWRIGHT_LIBRARY(shared, m) {
  m.def(only_first);
  m.def(same_schema);
  m.def(other_schema);
}
