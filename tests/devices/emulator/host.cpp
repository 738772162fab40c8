#include "host.hpp"

#include <cmath>
#include <cstring>
#include <deque>
#include <exception>
#include <stdexcept>
#include <utility>

#include <opwright/call/run.hpp>
#include <opwright/call/values.hpp>
#include <opwright/catalog/query.hpp>
#include <opwright/metal/shader.hpp>

#include "metal/compiler.hpp"
#include "scheduler.hpp"

namespace emulator {
namespace {

namespace ow = opwright::detail;

template <class Visit>
void with_type(opwright_dtype dtype, Visit visit) {
  switch (dtype) {
    case OPWRIGHT_BOOL: return visit(bool{});
    case OPWRIGHT_INT8: return visit(int8_t{});
    case OPWRIGHT_INT16: return visit(int16_t{});
    case OPWRIGHT_INT32: return visit(int32_t{});
    case OPWRIGHT_INT64: return visit(int64_t{});
    case OPWRIGHT_UINT8: return visit(uint8_t{});
    case OPWRIGHT_FLOAT16: return visit(opwright::float16{});
    case OPWRIGHT_BFLOAT16: return visit(opwright::bfloat16{});
    case OPWRIGHT_FLOAT8_E4M3FN: return visit(opwright::float8_e4m3fn{});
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
      if (call.buffers[param.position].empty()) buffers[param.position] = frame.value(param).data;
    }
  }
  const auto index = [](const ow::MetalCall::Extent& extent) {
    return Index{unsigned(extent[0]), unsigned(extent[1]), unsigned(extent[2])};
  };
  run_grid(index(call.threads), index(call.group), body, static_cast<void*>(buffers.data()));
}

/// Its arrays are contiguous, and it has one thread.
class EmulatedServices final : public ow::Services {
 public:
  explicit EmulatedServices(const std::string& device) : Services(ow::device_called(device)) {}

  void* allocate(ow::Slot /*result*/, const ow::TensorRef& type, bool zeroed) override {
    Array& result =
        results.emplace_back(type.dtype, std::vector(type.sizes.begin(), type.sizes.end()));
    if (zeroed) result.bytes.assign(result.bytes.size(), {});
    return result.bytes.data();
  }

  void* copy_in(ow::Slot argument, const ow::TensorRef& /*tensor*/) override {
    throw std::logic_error(argument.name() + " needs a copy");
  }

  Stream stream() override { return {current_stream()}; }
  int64_t thread_count() override { return 1; }

  void parallel_for(int64_t count, int64_t /*grain*/, opwright_task task, void* data) override {
    task(data, 0, count);
  }

  void* scratch(size_t bytes) override {
    return scratch_.emplace_back(bytes, std::byte{0xFF}).data();
  }

  void launch(const ow::Frame& frame) override {
    device().runs_shaders ? run_metal(frame.op(), frame.kernel(), frame) : Services::launch(frame);
  }

  Arrays results;

 private:
  std::deque<std::vector<std::byte>> scratch_;
};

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
      bytes(ow::byte_count(this->sizes, ow::dtype_info(dtype).bytes), std::byte{0xFF}) {}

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
  std::vector<double> values(ow::element_count(sizes));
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
  if (op == nullptr || op->arguments.size() < arguments.size()) {
    throw std::logic_error("no op " + name + " with these arguments");
  }
  std::vector<std::vector<opwright_value>> items(arguments.size());
  std::vector<ow::Operand> operands;
  ow::ValueStore store;
  ow::TensorLists lists;
  const auto describe = [](Array& array) {
    return ow::TensorRef{.dtype = array.dtype, .sizes = array.sizes, .data = array.bytes.data()};
  };
  for (const ow::Param& param : op->arguments) {
    if (param.index >= arguments.size()) {
      operands.emplace_back(param, store.from(param.default_value.value()));
    } else if (auto* array = std::get_if<Array>(&arguments[param.index])) {
      operands.emplace_back(param, describe(*array));
    } else if (auto* list = std::get_if<Arrays>(&arguments[param.index])) {
      operands.push_back(
          lists.add(param, list->size(), [&](size_t k) { return describe((*list)[k]); }));
    } else {
      operands.emplace_back(param, value_of(arguments[param.index], items[param.index]));
    }
  }
  EmulatedServices services(device);
  ow::Call(*op, operands, services).run();

  Arrays results = std::move(services.results);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!op->arguments[i].mutated) continue;
    if (const auto* list = std::get_if<Arrays>(&arguments[i])) {
      results.insert(results.end(), list->begin(), list->end());
    } else {
      results.push_back(std::get<Array>(arguments[i]));
    }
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
