// What kernels that are not C++ have in common: a closure that knows its parameters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <opwright/call/frame.hpp>
#include <opwright/kernel/entry.hpp>

OPWRIGHT_BEGIN_DETAIL

/// One instance of a kernel: for a device and a choice of dtypes.
struct Instance {
  struct Parameter {
    TypeCode type;
    Shape shape;
    opwright_dtype dtype;
    uint32_t flags;

    bool is_result() const { return (flags & OPWRIGHT_PARAM_RESULT) != 0; }
    bool is_written() const { return is_result() || (flags & OPWRIGHT_PARAM_MUTATED) != 0; }
    TensorRef describe(const opwright_value& value) const {
      return describe_view(value, dtype, shape);
    }
  };

  Instance(const opwright_signature& signature, const uint8_t* dtypes, const DeviceKind& where)
      : device(where) {
    Symbols symbols;
    for (size_t i = 0; i < signature.param_count; ++i) {
      const opwright_param& param = param_at(signature, i);
      parameters.push_back({type_of(param), symbols.read_shape(view(param.shape)),
                            static_cast<opwright_dtype>(dtypes[i]), param.flags});
    }
  }

  DeviceKind device;
  std::vector<Parameter> parameters;
};

/// The C entry point of a kernel whose closure is a `Closure`.
template <class Closure>
int run_closure(const opwright_value* values, const opwright_host* host,
                opwright_error* error) noexcept {
  try {
    if (!OPWRIGHT_HAS_FIELD(host, opwright_host, release)) {
      fail({"a library that was built with an earlier opwright serves it. Rebuild that"});
    }
    static_cast<const Closure*>(host->closure)->run(values, *host);
    return 0;
  } catch (...) {
    return report_exception(*error);
  }
}

OPWRIGHT_END_DETAIL
