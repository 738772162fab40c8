// Works out what Metal needs for a portable op: source, buffers and grid. It calls no framework.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/call/frame.hpp>
#include <opwright/catalog/op.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL

/// One launch of a shader.
struct MetalCall {
  using Extent = std::array<uint64_t, 3>;

  /// Per buffer index: the bytes to bind, or none for the tensor at that position.
  std::vector<std::string> buffers;
  Extent threads{1, 1, 1};
  Extent group{1, 1, 1};

  bool empty() const { return threads[0] == 0 || threads[1] == 0 || threads[2] == 0; }
};

/// The shader of one op. docs/guides/gpus.md has the conventions.
class MetalShader {
 public:
  /// Throws if the op's parameters or the shader's pragma cannot be used.
  explicit MetalShader(const Op& op) : op_(op), entry_(view(op.metal->key)) {
    if (op.signature->param_count >= kBuffers) {
      fail({"Metal has ", kBuffers, " buffers, which is enough for ", kBuffers - 1, " parameters"});
    }
    for (const Param& argument : op.arguments) {
      const TypeCode type = argument.type.required();
      if (type.kind == OPWRIGHT_KIND_STRING || (type.is_list() && type.unwrapped().wrappers != 0)) {
        fail({argument.name, ": Metal takes tensors, numbers and flat lists of numbers"});
      }
    }
    read_pragma();
  }

  /// Throws if a tensor of the call has a dtype that Metal lacks.
  static void check_dtypes(const Frame& frame) {
    for (const std::vector<Param>* params : {&frame.op().arguments, &frame.op().results}) {
      for (const Param& param : *params) {
        if (!param.type.holds_tensors() || frame.value(param).present == 0) continue;
        const opwright_dtype dtype = frame.kernel().dtype(param);
        if (!kTypeNames.to_host(dtype).empty()) continue;
        fail({param.name, " is ", dtype_info(dtype).name,
              ", which MPS does not have. Use float32, or the CPU"});
      }
    }
  }

  const std::string& entry() const { return entry_; }

  /// The text to compile: declarations of `T`, `Acc` and `Call`, then the op's own source.
  std::string source(opwright_dtype element_type) const {
    if (element_type == OPWRIGHT_FLOAT64) fail({"T is float64, which MPS does not have"});
    std::string text = "#include <metal_stdlib>\nusing namespace metal;\n";
    if (element_type != OPWRIGHT_NO_DTYPE) {
      append(text, {"using T = ", kTypeNames.to_host(element_type), ";\n",
                    "using Acc = ", is_floating(element_type) ? "float" : "long", ";\n"});
    }
    text += "struct Call {\n  long leading;\n";
    for (size_t i = 0; i < op_.symbols.size(); ++i) {
      const Symbol& symbol = op_.symbols[i];
      append(text,
             {"  long ", symbol.is_arithmetic() ? concat({"unnamed_", i}) : symbol.name, ";\n"});
    }
    for (const Param& argument : op_.arguments) {
      if (argument.type.is_optional()) append(text, {"  long has_", argument.name, ";\n"});
      if (argument.type.required().is_list()) append(text, {"  long ", argument.name, "_count;\n"});
    }
    return concat({text, "};\n#line 1\n", op_.metal->value});
  }

  MetalCall bind(const Frame& frame) const {
    MetalCall call;
    call.buffers.resize(op_.signature->param_count + 1);
    std::vector<int64_t> fields{element_count(frame.sizes().batch())};
    for (size_t i = 0; i < op_.symbols.size(); ++i) {
      fields.push_back(op_.symbols[i].is_arithmetic() ? 0 : frame.sizes().named(i));
    }
    for (const std::vector<Param>* params : {&op_.arguments, &op_.results}) {
      for (const Param& param : *params) {
        const opwright_value& value = frame.value(param);
        const bool present = value.present != 0;
        call.buffers[param.position] = buffer_of(param, value);
        if (param.type.is_optional()) fields.push_back(present ? 1 : 0);
        if (param.type.required().is_list()) fields.push_back(present ? value.count : 0);
      }
    }
    for (const int64_t field : fields) append_bytes(call.buffers.back(), field);
    set_grid(call, frame, fields);
    return call;
  }

 private:
  static constexpr size_t kBuffers = 31;
  static constexpr size_t kMostBytes = 4096;  // Of a value that is bound without an MTLBuffer.
  static constexpr uint64_t kDefaultGroup = 256;
  static constexpr int64_t kLargestGroup = 1024;
  // Metal has no double.
  static constexpr DTypeMap<std::string_view> kTypeNames{{},
                                                         {
                                                             {"bool", "bool"},
                                                             {"int8", "char"},
                                                             {"int16", "short"},
                                                             {"int32", "int"},
                                                             {"int64", "long"},
                                                             {"uint8", "uchar"},
                                                             {"uint16", "ushort"},
                                                             {"uint32", "uint"},
                                                             {"uint64", "ulong"},
                                                             {"float16", "half"},
                                                             {"bfloat16", "bfloat"},
                                                             {"float32", "float"},
                                                         }};

  /// One dimension of the grid that a pragma asks for.
  struct Axis {
    size_t field;  // The field of `Call` that counts its threads, or kNone for `literal`.
    int64_t literal;
    int64_t group = 0;
  };

  template <class Number>
  static void append_bytes(std::string& bytes, Number number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  static void append_number(std::string& bytes, const Param& param, const opwright_value& value) {
    if (param.type.kind == OPWRIGHT_KIND_BOOLEAN) return append_bytes(bytes, value.integer != 0);
    if (param.type.kind == OPWRIGHT_KIND_INTEGER) return append_bytes(bytes, value.integer);
    const auto real = static_cast<float>(value.real);
    if (std::isinf(real) && !std::isinf(value.real)) {
      fail({param.name, ": the value does not fit in float32, the widest float on MPS"});
    }
    append_bytes(bytes, real);
  }

  static std::string buffer_of(const Param& param, const opwright_value& value) {
    const bool is_list = param.type.required().is_list();
    const bool has_elements = is_list || param.type.holds_tensors();
    std::string bytes;
    if (value.present == 0 || (has_elements && value.count == 0)) {
      append_bytes(bytes, int64_t{0});  // Metal wants something at each index.
    } else if (is_list) {
      for (int64_t i = 0; i < value.count; ++i) append_number(bytes, param, value.items[i]);
    } else if (!has_elements) {
      append_number(bytes, param, value);
    }
    if (bytes.size() > kMostBytes) {
      fail({param.name, ": Metal takes a list of up to ", kMostBytes, " bytes. Use a tensor"});
    }
    return bytes;
  }

  const Param& first_written() const {
    if (!op_.results.empty()) return op_.results[0];
    for (const Param& argument : op_.arguments) {
      if (argument.mutated) return argument;
    }
    fail({"it writes no tensor, so its Metal source must give the grid: ", kUsage});
  }

  void set_grid(MetalCall& call, const Frame& frame, const std::vector<int64_t>& fields) const {
    if (axes_.empty()) {
      const opwright_value& written = frame.value(first_written());
      call.threads[0] = written.present != 0 ? static_cast<uint64_t>(written.count) : 0;
      call.group[0] = call.threads[0] < kDefaultGroup ? call.threads[0] : kDefaultGroup;
    }
    for (size_t d = 0; d < axes_.size(); ++d) {
      const Axis& axis = axes_[d];
      const int64_t wanted = axis.field != kNone ? fields[axis.field] : axis.literal;
      call.group[d] = static_cast<uint64_t>(axis.group);
      call.threads[d] =
          wanted > 0 ? static_cast<uint64_t>((wanted - 1) / axis.group + 1) * call.group[d] : 0;
    }
    for (const uint64_t count : call.threads) {
      if (count > UINT32_MAX && !call.empty()) {
        fail({"Metal counts threads in 32 bits, and this call needs ", count});
      }
    }
  }

  static constexpr const char* kUsage =
      "#pragma opwright <entry> threads(n, m, ...) group(8, 8, 1)";

  void read_pragma() {
    for (std::string_view rest = view(op_.metal->value); !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(line.size() < rest.size() ? line.size() + 1 : line.size());
      std::string spaced(line);
      for (char& c : spaced) {
        if (std::string_view("(),\t\r").find(c) != std::string_view::npos) c = ' ';
      }
      std::string_view words = spaced;
      if (take_word(words) != "#pragma" || take_word(words) != "opwright") continue;
      if (take_word(words) != entry_) continue;
      if (!read_axes(words)) fail({"cannot read `", line, "`. Write it like ", kUsage});
    }
  }

  bool read_axes(std::string_view words) {
    if (!axes_.empty() || take_word(words) != "threads") return false;
    for (std::string_view word = take_word(words); word != "group"; word = take_word(words)) {
      if (word.empty() || axes_.size() == 3) return false;
      const int64_t literal = size_literal(word);
      const size_t symbol = op_.symbols.find(word);
      if (word != "..." && literal < 0 && (symbol == kNone || !is_identifier(word))) {
        fail({"the pragma in its Metal source names ", word, ", which is in no shape text"});
      }
      axes_.push_back({word == "..." ? 0 : literal < 0 ? 1 + symbol : kNone, literal});
    }
    int64_t threads = 1;
    for (Axis& axis : axes_) {
      const std::string_view word = take_word(words);
      axis.group = word.empty() ? 0 : size_literal(word);
      if (axis.group <= 0) return false;
      if (axis.group > kLargestGroup / threads) {
        fail({"a Metal threadgroup has at most ", kLargestGroup, " threads"});
      }
      threads *= axis.group;
    }
    return !axes_.empty() && take_word(words).empty();
  }

  const Op& op_;
  std::string entry_;
  std::vector<Axis> axes_;  // Empty without a pragma.
};

OPWRIGHT_END_DETAIL
