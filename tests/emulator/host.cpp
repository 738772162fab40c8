#include "host.hpp"

#include <cmath>
#include <cstring>
#include <deque>
#include <exception>
#include <stdexcept>
#include <utility>

#include <opwright/hosts/torch/metal_shader.hpp>
#include <opwright/registry/query.hpp>
#include <opwright/registry/select.hpp>
#include <opwright/registry/sizes.hpp>

#include "metal/compiler.hpp"
#include "scheduler.hpp"

namespace emulator {
namespace {

namespace ow = opwright::detail;

template <class Visit>
void with_type(opwright_dtype dtype, Visit visit) {
  switch (dtype) {
    case OPWRIGHT_INT8: return visit(int8_t{});
    case OPWRIGHT_INT16: return visit(int16_t{});
    case OPWRIGHT_INT32: return visit(int32_t{});
    case OPWRIGHT_INT64: return visit(int64_t{});
    case OPWRIGHT_UINT8: return visit(uint8_t{});
    case OPWRIGHT_FLOAT16: return visit(opwright::float16{});
    case OPWRIGHT_BFLOAT16: return visit(opwright::bfloat16{});
    case OPWRIGHT_FLOAT32: return visit(float{});
    case OPWRIGHT_FLOAT64: return visit(double{});
    default: throw std::logic_error("the emulator's host lacks this dtype");
  }
}

double tolerance_of(opwright_dtype dtype) {
  switch (dtype) {
    case OPWRIGHT_FLOAT16: return 1e-3;
    case OPWRIGHT_BFLOAT16: return 8e-3;
    case OPWRIGHT_FLOAT32: return 1e-5;
    case OPWRIGHT_FLOAT64: return 1e-13;
    default: return 0;
  }
}

void run_portable(const ow::Frame& frame) {
  using Scratch = std::deque<std::vector<std::byte>>;
  Scratch scratch;
  opwright_host host{};
  host.size = sizeof(host);
  host.self = &scratch;
  host.stream = current_stream();
  host.thread_count = [](void*) { return int64_t{1}; };
  host.parallel_for = [](void*, int64_t count, int64_t, opwright_task task, void* data) {
    task(data, 0, count);
    return 0;
  };
  host.allocate = [](void* self, size_t bytes) -> void* {
    return static_cast<Scratch*>(self)->emplace_back(bytes, std::byte{0xFF}).data();
  };
  frame.run(host);
}

void run_metal(const ow::Op& op, const ow::Kernel& kernel, const ow::Frame& frame) {
  const ow::MetalShader shader(op);
  const Shader body = compile_metal(shader.source(kernel.element_type()), shader.entry());
  const ow::MetalCall call = shader.bind(frame);
  if (call.empty()) return;

  std::deque<std::vector<char>> copies;
  std::vector<void*> buffers;
  buffers.reserve(call.buffers.size());
  for (const std::string& bytes : call.buffers) {
    buffers.push_back(copies.emplace_back(bytes.begin(), bytes.end()).data());
  }
  for (const auto* params : {&op.arguments, &op.results}) {
    for (const ow::Param& param : *params) {
      if (call.buffers[param.slot].empty()) buffers[param.slot] = frame.value(param).data;
    }
  }
  const auto index = [](const ow::MetalCall::Extent& extent) {
    return Index{unsigned(extent[0]), unsigned(extent[1]), unsigned(extent[2])};
  };
  run_grid(index(call.threads), index(call.group), body, static_cast<void*>(buffers.data()));
}

void set_array(ow::Frame& frame, const ow::Param& param, Array& array) {
  frame.set_tensor(param, array.bytes.data(), array.sizes.data(), nullptr, array.sizes.size());
}

/// The value of an argument that is no array. `items` keeps those of a list.
opwright_value value_of(const Argument& argument, std::vector<opwright_value>& items) {
  opwright_value value{};
  value.present = std::holds_alternative<std::nullopt_t>(argument) ? 0 : 1;
  if (const auto* flag = std::get_if<bool>(&argument)) value.integer = *flag ? 1 : 0;
  if (const auto* integer = std::get_if<int64_t>(&argument)) value.integer = *integer;
  if (const auto* real = std::get_if<double>(&argument)) value.real = *real;
  if (const auto* list = std::get_if<std::vector<int64_t>>(&argument)) {
    for (const int64_t item : *list) items.push_back(value_of(item, items));
    value.items = items.data();
    value.count = std::ssize(items);
  }
  return value;
}

}  // namespace

Array::Array(opwright_dtype dtype, std::vector<int64_t> sizes)
    : dtype(dtype),
      sizes(std::move(sizes)),
      bytes(ow::element_count(this->sizes.data(), this->sizes.size()) * ow::kDTypes[dtype].bytes,
            std::byte{0xFF}) {}

Array::Array(opwright_dtype dtype, std::vector<int64_t> sizes, const std::vector<double>& values)
    : Array(dtype, std::move(sizes)) {
  with_type(dtype, [&]<class T>(T) {
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i) {
      reinterpret_cast<T*>(bytes.data())[i] = static_cast<T>(values.at(i));
    }
  });
}

Array Array::random(opwright_dtype dtype, std::vector<int64_t> sizes) {
  static uint64_t state = 1;
  std::vector<double> values(ow::element_count(sizes.data(), sizes.size()));
  for (double& value : values) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const double unit = static_cast<double>(state >> 11U) * 0x1p-53;
    value = ow::is_floating(dtype) ? 2 * unit - 1 : 256 * unit;
  }
  return {dtype, std::move(sizes), values};
}

std::vector<double> Array::values() const {
  std::vector<double> values;
  with_type(dtype, [&]<class T>(T) {
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i) {
      values.push_back(static_cast<double>(reinterpret_cast<const T*>(bytes.data())[i]));
    }
  });
  return values;
}

void* current_stream() {
  static char stream;
  return &stream;
}

Arrays call(const std::string& name, const std::string& device, Arguments arguments) {
  const ow::Op* op = ow::LocalCatalog().refreshed()->find(name);
  if (op == nullptr || op->arguments.size() != arguments.size()) {
    throw std::logic_error("no op " + name + " with these arguments");
  }
  std::vector<ow::GivenDType> dtypes(arguments.size(), ow::GivenDType::absent());
  std::vector<ow::Extents> extents(arguments.size(), ow::Extents::absent());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const auto* integer = std::get_if<int64_t>(&arguments[i])) extents[i] = {integer, 1};
    if (const auto* array = std::get_if<Array>(&arguments[i])) {
      dtypes[i] = ow::GivenDType::of(array->dtype);
      extents[i] = {array->sizes.data(), array->sizes.size()};
    }
  }
  const ow::Sizes sizes(*op, extents.data());
  const ow::Kernel& kernel = ow::select_kernel(*op, device == "MPS" ? "" : device, dtypes.data());

  ow::Frame frame(*op, kernel);
  std::vector<std::vector<opwright_value>> items(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (auto* array = std::get_if<Array>(&arguments[i])) {
      set_array(frame, op->arguments[i], *array);
    } else {
      frame.set(op->arguments[i], value_of(arguments[i], items[i]));
    }
  }
  Arrays results;
  results.reserve(op->results.size());
  for (const ow::Param& param : op->results) {
    std::vector<int64_t> shape(sizes.rank(param));
    sizes.fill(param, shape.data());
    Array& result = results.emplace_back(kernel.dtype(param), shape);
    if (kernel.has(param, OPWRIGHT_PARAM_ZEROED)) result.bytes.assign(result.bytes.size(), {});
    set_array(frame, param, result);
  }

  device == "MPS" ? run_metal(*op, kernel, frame) : run_portable(frame);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (op->arguments[i].mutated) results.push_back(std::get<Array>(arguments[i]));
  }
  return results;
}

std::string error_of(const std::string& op, const std::string& device, const Arguments& arguments) {
  try {
    call(op, device, arguments);
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

testing::AssertionResult matches_cpu(const std::string& op, const std::string& device,
                                     const Arguments& arguments, std::optional<double> tolerance) {
  const Arrays expected = call(op, "CPU", arguments);
  for (const bool backwards : {false, true}) {
    run_backwards(backwards);
    const Arrays results = call(op, device, arguments);
    run_backwards(false);
    for (size_t r = 0; r < results.size(); ++r) {
      const std::vector<double> want = expected[r].values();
      const std::vector<double> got = results[r].values();
      const double allowed = tolerance.value_or(tolerance_of(results[r].dtype));
      for (size_t i = 0; i < got.size(); ++i) {
        if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
        const double error = std::abs(got[i] - want[i]);
        if (std::isfinite(error) && error <= allowed * (1 + std::abs(want[i]))) continue;
        return testing::AssertionFailure() << "element " << i << " of result " << r << " is "
                                           << got[i] << ", and " << want[i] << " on the CPU";
      }
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace emulator
