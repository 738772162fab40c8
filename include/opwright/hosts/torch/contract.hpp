// Applies a portable op's shape text to PyTorch's arguments, with real or with symbolic sizes.
#pragma once

#include <c10/core/SymInt.h>

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>

#include <opwright/hosts/torch/factories.hpp>
#include <opwright/hosts/torch/operator.hpp>
#include <opwright/registry/select.hpp>
#include <opwright/registry/sizes.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <>
struct Arithmetic<c10::SymInt> {
  using Size = c10::SymInt;

  OPWRIGHT_COLD static bool equal(const Size& a, const Size& b) {
    return a.sym_eq(b).expect_true(__FILE__, __LINE__);
  }
  OPWRIGHT_COLD static bool non_negative(const Size& size) {
    return size.sym_ge(0).expect_true(__FILE__, __LINE__);
  }
  OPWRIGHT_COLD static std::string text(const Size& size) {
    return size.is_heap_allocated() ? size.toSymNode()->str() : concat({size.expect_int()});
  }
  OPWRIGHT_COLD static Size apply(char operation, const Size& a, const Size& b) {
    if (!a.is_heap_allocated() && !b.is_heap_allocated()) {
      return Arithmetic<int64_t>::apply(operation, a.expect_int(), b.expect_int());
    }
    switch (operation) {
      case '<': return a.min(b);
      case '>': return a.max(b);
      case '+': return a + b;
      case '-': return a - b;
      case '*': return a * b;
      case '/': return a / b;
      default: return a % b;
    }
  }
};

/// Indexed by opwright_dtype.
inline constexpr std::array kScalarTypes{at::ScalarType::Undefined,
                                         at::kBool,
                                         at::kChar,
                                         at::kShort,
                                         at::kInt,
                                         at::kLong,
                                         at::kByte,
                                         at::kUInt16,
                                         at::kUInt32,
                                         at::kUInt64,
                                         at::kHalf,
                                         at::kBFloat16,
                                         at::kFloat,
                                         at::kDouble};

inline GivenDType given_dtype(at::ScalarType type) {
  for (uint32_t code = kScalarTypes.size() - 1; code > 0; --code) {
    if (kScalarTypes[code] == type) return GivenDType::of(static_cast<opwright_dtype>(code));
  }
  return {OPWRIGHT_NO_DTYPE, dtype_name(type)};
}

/// The checked shapes of one call. It borrows the sizes of the tensors in `arguments`.
template <class Size>
class Contract {
 public:
  Contract(const Op& op, const IValue* arguments)
      : op_(op),
        integers_(op.arguments.size()),
        extents_(op.arguments.size()),
        dtypes_(op.arguments.size()),
        sizes_(op, read(arguments)) {}

  const GivenDType* dtypes() const { return dtypes_.data(); }

  SizeVector<Size> sizes_of(const Param& result) const {
    SizeVector<Size> sizes(sizes_.rank(result));
    sizes_.fill(result, sizes.data());
    return sizes;
  }

 private:
  static constexpr bool kSymbolic = std::is_same_v<Size, c10::SymInt>;

  const Extents<Size>* read(const IValue* arguments) {
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      const Param& param = op_.arguments[i];
      extents_[i] = Extents<Size>::absent();
      dtypes_[i] = GivenDType::absent();
      if (param.type.is(OPWRIGHT_KIND_INTEGER)) {
        if constexpr (kSymbolic) {
          integers_[i] = arguments[i].toSymInt();
        } else {
          integers_[i] = concrete_integer(arguments[i]);
        }
        extents_[i] = {&integers_[i], 1};
      } else if (param.type.holds_tensors() && !is_absent(arguments[i])) {
        const at::Tensor& tensor = arguments[i].toTensor();
        const c10::ArrayRef<Size> sizes = at::symint::sizes<Size>(tensor);
        extents_[i] = {sizes.data(), sizes.size()};
        dtypes_[i] = given_dtype(tensor.scalar_type());
      } else if (param.type.is(OPWRIGHT_KIND_TENSOR)) {
        fail({param.name, " is None, but it is not optional"});
      }
    }
    return extents_.data();
  }

  const Op& op_;
  Buffer<Size> integers_;
  Buffer<Extents<Size>> extents_;
  Buffer<GivenDType> dtypes_;
  Sizes<Size> sizes_;
};

/// The fake kernel of a portable op.
OPWRIGHT_COLD inline void run_portable_fake(const Operator& self, Stack& stack) {
  const Contract<c10::SymInt> contract(self.op, self.arguments(stack));
  const Kernel& kernel = select_kernel(self.op, /*device=*/{}, contract.dtypes());
  Stack results;
  for (const Param& result : self.op.results) {
    push(results, meta_tensor(contract.sizes_of(result), kScalarTypes[kernel.dtype(result)]));
  }
  self.finish(stack, results.data(), results.size());
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
