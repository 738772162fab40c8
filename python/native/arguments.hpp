// Turns the Python arguments of a call into operands.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <opwright/hosts/dlpack/binding.hpp>
#include <opwright/hosts/dlpack/operand.hpp>
#include <opwright/registry/values.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

namespace nb = nanobind;

inline std::string_view text_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

inline nb::object to_python(const Value& value) {
  switch (value.kind) {
    case Value::Kind::none: return nb::none();
    case Value::Kind::boolean: return nb::bool_(value.integer != 0);
    case Value::Kind::integer: return nb::int_(value.integer);
    case Value::Kind::real: return nb::float_(value.real);
    case Value::Kind::string:
    case Value::Kind::constant: return nb::str(value.text.data(), value.text.size());
    case Value::Kind::list: break;
  }
  nb::list items;
  for (const Value& item : value.items) items.append(to_python(item));
  return nb::tuple(items);
}

/// Fills `values` with one borrowed object per argument, or null where the default applies.
inline void bind(const Op& op, const nb::tuple& args, const nb::dict& kwargs, nb::handle* values) {
  Binding binding(op, args.size());
  for (size_t i = 0; i < args.size(); ++i) values[i] = args[i];
  if (PyDict_Size(kwargs.ptr()) != 0) {
    for (const auto& [name, value] : kwargs) values[binding.give(text_of(name))] = value;
  }
  for (size_t i = args.size(); i < op.arguments.size(); ++i) {
    if (binding.takes_default(i)) values[i] = nb::handle();
  }
}

/// The operands of one call, and whatever they borrow from.
class Operands {
 public:
  explicit Operands(const Op& op) : op_(op), operands_(op.arguments.size()) {}

  /// `read_array(param, object, *this)` gives a Strided.
  template <class ReadArray>
  const Operand* read(const nb::handle* values, const ReadArray& read_array) {
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      const Param& param = op_.arguments[i];
      Operand& operand = operands_[i];
      operand.is_array = values[i] && param.type.holds_tensors() && !values[i].is_none();
      if (operand.is_array) {
        operand.array = read_array(param, values[i], *this);
      } else {
        operand.value =
            values[i] ? convert(param, param.type, values[i]) : store_.from(*param.default_value);
      }
    }
    return operands_.data();
  }

  const Op& op() const { return op_; }

  nb::handle keep(nb::object object) { return kept_.emplace_back(std::move(object)); }

  /// A copy of a Python sequence of integers.
  const int64_t* keep_integers(nb::handle sequence) {
    std::vector<int64_t>& integers = integers_.emplace_back();
    for (const nb::handle item : sequence) integers.push_back(nb::cast<int64_t>(item));
    return integers.data();
  }

 private:
  opwright_value convert(const Param& param, TypeCode type, nb::handle object) {
    if (object.is_none() && type.is_optional()) return {};
    type = type.required();
    PyObject* raw = object.ptr();
    if (type.is_list() && (PyList_Check(raw) || PyTuple_Check(raw))) {
      // Another thread could change a list while the kernel reads its strings.
      const auto items = nb::borrow<nb::tuple>(keep(nb::tuple(object)));
      return store_.list(items.size(),
                         [&](size_t i) { return convert(param, type.unwrapped(), items[i]); });
    }
    if (type.is(OPWRIGHT_KIND_STRING) && PyUnicode_Check(raw)) return string_value(text_of(object));
    if (type.is(OPWRIGHT_KIND_BOOLEAN) && is_boolean(object)) {
      return integer_value(PyObject_IsTrue(raw));
    }
    if (type.is(OPWRIGHT_KIND_INTEGER)) {
      const int64_t integer = PyLong_AsLongLong(raw);
      if (integer != -1 || converted(param)) return integer_value(integer);
    }
    if (type.is(OPWRIGHT_KIND_REAL)) {
      const double real = PyFloat_AsDouble(raw);
      if (real != -1 || converted(param)) return real_value(real);
    }
    wrong_type(op_, param, type, nb::inst_name(object).c_str());
  }

  static bool is_boolean(nb::handle object) {
    const std::string_view type = Py_TYPE(object.ptr())->tp_name;
    return PyBool_Check(object.ptr()) || type == "numpy.bool" || type == "numpy.bool_";
  }

  /// Whether Python's conversion to a number worked. False if the object is of another type.
  bool converted(const Param& param) const {
    if (PyErr_Occurred() == nullptr) return true;
    const bool overflows = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
    if (!overflows && PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
    if (overflows) fail({op_.full_name(), ": ", param.name, ": it does not fit in 64 bits"});
    return false;
  }

  const Op& op_;
  Buffer<Operand> operands_;
  ValueStore store_;
  std::vector<nb::object> kept_;
  std::vector<std::vector<int64_t>> integers_;
};

/// What callers get: None, the one visible result, or a tuple. `result_at(i)` gives an object.
template <class ResultAt>
nb::object visible_results(const Op& op, const ResultAt& result_at) {
  if (op.results.size() == 1 && !op.results[0].hidden) return result_at(0);
  nb::list results;
  for (size_t i = 0; i < op.results.size(); ++i) {
    if (!op.results[i].hidden) results.append(result_at(i));
  }
  const size_t count = results.size();
  if (count == 0) return nb::none();
  return count == 1 ? nb::object(results[0]) : nb::tuple(results);
}

inline nb::tuple to_tuple(const int64_t* integers, size_t count) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(count)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < count; ++i) {
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), nb::int_(integers[i]).release().ptr());
  }
  return tuple;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
