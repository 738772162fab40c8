// Shares its namespace with first_library.cpp, and has wrong definitions among sound ones.
#include <stdexcept>

#include <opwright/opwright.hpp>

using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(only_second, (Out<int, ""> out)) { out() = 2; }
OPWRIGHT_KERNEL(same_schema, (Out<int, ""> out)) { out() = 2; }
OPWRIGHT_KERNEL(other_schema, (Out<int, ""> out, int value)) { out() = value; }
OPWRIGHT_KERNEL(no_effect, ([[maybe_unused]] In<float, "n"> x)) {}

OPWRIGHT_LIBRARY(shared, m) {
  m.def(same_schema);
  m.def(other_schema);
  m.def(no_effect);
  m.def(only_second);
}

OPWRIGHT_LIBRARY(shared, m) {
  m.def(only_second).name("abandoned");
  throw std::runtime_error("no licence file");
}

OPWRIGHT_LIBRARY(aten, m) { m.def(only_second).name("relu"); }
