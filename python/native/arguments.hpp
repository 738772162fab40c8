// Turns the Python arguments of a call into operands.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <opwright/call/match.hpp>
#include <opwright/call/plan.hpp>
#include <opwright/call/values.hpp>

OPWRIGHT_BEGIN_DETAIL

namespace nb = nanobind;

inline std::string_view text_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

/// Bytes that are no UTF-8 become replacement characters.
inline nb::str lenient_text(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

inline nb::object to_python(const Value& value) {
  switch (value.kind) {
    case Value::Kind::none: return nb::none();
    case Value::Kind::boolean: return nb::bool_(value.integer != 0);
    case Value::Kind::integer: return nb::int_(value.integer);
    case Value::Kind::real: return nb::float_(value.real);
    case Value::Kind::string:
    case Value::Kind::constant: return lenient_text(value.text);
    case Value::Kind::list: break;
  }
  nb::list items;
  for (const Value& item : value.items) items.append(to_python(item));
  return nb::tuple(items);
}

inline bool is_sequence(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

/// One borrowed object per argument, or null where the default applies.
class Objects : public Buffer<nb::handle> {
 public:
  Objects(const Op& op, const nb::tuple& args, const nb::dict& kwargs)
      : Buffer(op.arguments.size()) {
    ArgumentMatcher matcher(op, args.size());
    for (size_t i = 0; i < args.size(); ++i) (*this)[i] = args[i];
    if (PyDict_Size(kwargs.ptr()) != 0) {
      for (const auto& [name, value] : kwargs) (*this)[matcher.give(text_of(name))] = value;
    }
    matcher.require_the_rest_have_defaults();
  }

  Objects(const Op& op, const nb::tuple& values) : Buffer(op.arguments.size()) {
    if (values.size() != size()) wrong_call(op, {"expected one value per argument"});
    for (size_t i = 0; i < size(); ++i) (*this)[i] = values[i];
  }

  bool has_array(const Param& param) const {
    const nb::handle object = (*this)[param.index];
    return object && param.type.holds_tensors() && !object.is_none();
  }

  /// Whether `holds(array)` is true of every array, also in lists.
  template <class Predicate>
  bool all_arrays(const Op& op, const Predicate& holds) const {
    for (const Param& param : op.arguments) {
      if (!has_array(param)) continue;
      const nb::handle object = (*this)[param.index];
      if (!param.is_tensor_list() || !is_sequence(object)) {
        if (!holds(object)) return false;
        continue;
      }
      for (const nb::handle item : object) {
        if (!holds(item)) return false;
      }
    }
    return true;
  }
};

/// Runs `action`, and puts the op's name into what the engine throws.
template <class Action>
decltype(auto) naming_errors(const Op& op, const Action& action) {
  try {
    return action();
  } catch (const SignatureError&) {
    throw;
  } catch (const Error& error) {
    throw Error(named_error(op, error.what()));
  }
}

/// Makes the operands of one call, and keeps whatever they borrow from.
class OperandReader {
 public:
  explicit OperandReader(const Op& op) : op_(op) {}

  /// `describe(slot, array)` gives a TensorRef.
  template <class Describe>
  Buffer<Operand> read(const Objects& objects, const Describe& describe) {
    return {objects.size(), [&](size_t i) {
              const Param& param = op_.arguments[i];
              if (param.is_tensor_list()) {
                const nb::tuple items = keep_items(param, param.type, objects[i]);
                return tensor_lists_.add(param, items.size(), [&](size_t k) {
                  return describe(Slot{param, k}, items[k]);
                });
              }
              if (objects.has_array(param))
                return Operand(param, describe(Slot{param}, objects[i]));
              return Operand(param, objects[i] ? convert(param, param.type, objects[i])
                                               : store_.from(*param.default_value));
            }};
  }

  const Op& op() const { return op_; }

  const std::vector<nb::object>& kept() const { return kept_; }

  nb::handle keep(nb::object object) { return kept_.emplace_back(std::move(object)); }

  /// A copy of a Python sequence of integers.
  Extents keep_integers(nb::handle sequence) {
    std::vector<int64_t>& integers = integers_.emplace_back();
    for (const nb::handle item : sequence) integers.push_back(nb::cast<int64_t>(item));
    return integers;
  }

  /// Throws unless `object` has the `type`, which is that of `param` or of its items.
  opwright_value convert(const Param& param, TypeCode type, nb::handle object) {
    if (object.is_none() && type.is_optional()) return {};
    type = type.required();
    PyObject* raw = object.ptr();
    if (type.is_list()) {
      const nb::tuple items = keep_items(param, type, object);
      return store_.list(items.size(),
                         [&](size_t i) { return convert(param, type.unwrapped(), items[i]); });
    }
    if (type.is(OPWRIGHT_KIND_STRING) && PyUnicode_Check(raw)) return string_value(text_of(object));
    if (type.is(OPWRIGHT_KIND_DTYPE)) {
      const nb::object name =
          nb::module_::import_("opwright._description").attr("dtype_name")(object);
      if (!name.is_none()) return string_value(text_of(keep(name)));
    }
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

 private:
  /// Another thread could change a list while the kernel reads its items.
  nb::tuple keep_items(const Param& param, TypeCode type, nb::handle list) {
    if (!is_sequence(list)) wrong_type(op_, param, type, nb::inst_name(list).c_str());
    return nb::borrow<nb::tuple>(keep(nb::tuple(list)));
  }

  static bool is_boolean(nb::handle object) {
    if (PyBool_Check(object.ptr())) return true;
    const nb::handle type = object.type();
    const nb::str module(type.attr("__module__"));
    const nb::str name(type.attr("__name__"));
    return text_of(module) == "numpy" && (text_of(name) == "bool" || text_of(name) == "bool_");
  }

  /// Whether Python's conversion to a number worked. False if the object is of another type.
  bool converted(const Param& param) const {
    if (PyErr_Occurred() == nullptr) return true;
    const bool overflows = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
    if (!overflows && PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
    if (overflows) fail({param.name, ": it does not fit in 64 bits"});
    return false;
  }

  const Op& op_;
  ValueStore store_;
  TensorLists tensor_lists_;
  std::vector<nb::object> kept_;
  std::vector<std::vector<int64_t>> integers_;
};

/// One result: a list, an array, or None if it is not needed. `object_for(slot)` gives a tensor.
template <class ObjectFor>
nb::object result_object(const Plan& plan, const Param& result, const ObjectFor& object_for) {
  if (!result.is_tensor_list()) {
    return plan.count_of(result) != 0 ? nb::object(object_for(Slot{result})) : nb::none();
  }
  nb::list items;
  plan.for_each_tensor(result, [&](Slot slot) { items.append(object_for(slot)); });
  return items;
}

/// What callers get: None, the one visible result, or a tuple.
template <class ObjectFor>
nb::object visible_results(const Op& op, const Plan& plan, const ObjectFor& object_for) {
  if (op.results.size() == 1 && !op.results[0].hidden) {
    return result_object(plan, op.results[0], object_for);
  }
  nb::list results;
  for (const Param& result : op.results) {
    if (!result.hidden) results.append(result_object(plan, result, object_for));
  }
  const size_t count = results.size();
  if (count == 0) return nb::none();
  return count == 1 ? nb::object(results[0]) : nb::tuple(results);
}

inline nb::tuple to_tuple(Extents integers) {
  const size_t count = integers.size();
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(count)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < count; ++i) {
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), nb::int_(integers[i]).release().ptr());
  }
  return tuple;
}

OPWRIGHT_END_DETAIL
