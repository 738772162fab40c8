// Applies a portable op's shape text to PyTorch's arguments, with real or with symbolic sizes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <opwright/hosts/torch/factories.hpp>
#include <opwright/hosts/torch/operator.hpp>
#include <opwright/hosts/torch/traced_sizes.hpp>
#include <opwright/registry/select.hpp>
#include <opwright/registry/sizes.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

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
class Contract {
 public:
  /// With `traced`, sizes may be symbolic, and `sizes_of` gives its codes.
  OPWRIGHT_GLUE Contract(const Op& op, const IValue* arguments, TracedSizes* traced = nullptr)
      : op_(op),
        integers_(op.arguments.size()),
        extents_(op.arguments.size()),
        dtypes_(op.arguments.size()),
        sizes_(op, read(arguments, traced), traced) {}

  const GivenDType* dtypes() const { return dtypes_.data(); }

  SizeVector<int64_t> sizes_of(const Param& result) const {
    SizeVector<int64_t> sizes(sizes_.rank(result));
    sizes_.fill(result, sizes.data());
    return sizes;
  }

 private:
  OPWRIGHT_GLUE const Extents* read(const IValue* arguments, TracedSizes* traced) {
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      const Param& param = op_.arguments[i];
      extents_[i] = Extents::absent();
      dtypes_[i] = GivenDType::absent();
      if (param.type.is(OPWRIGHT_KIND_INTEGER)) {
        integers_[i] = traced != nullptr ? traced->encode(arguments[i].toSymInt())
                                         : concrete_integer(arguments[i]);
        extents_[i] = {&integers_[i], 1};
      } else if (param.type.holds_tensors() && !is_absent(arguments[i])) {
        const at::Tensor& tensor = arguments[i].toTensor();
        const c10::IntArrayRef sizes =
            traced != nullptr ? traced->encode_all(tensor.sym_sizes()) : tensor.sizes();
        extents_[i] = {sizes.data(), sizes.size()};
        dtypes_[i] = given_dtype(tensor.scalar_type());
      } else if (param.type.is(OPWRIGHT_KIND_TENSOR)) {
        fail({param.name, " is None, but it is not optional"});
      }
    }
    return extents_.data();
  }

  const Op& op_;
  Buffer<int64_t> integers_;
  Buffer<Extents> extents_;
  Buffer<GivenDType> dtypes_;
  Sizes sizes_;
};

/// The fake kernel of a portable op.
OPWRIGHT_COLD inline void run_portable_fake(const Operator& self, Stack& stack) {
  TracedSizes traced;
  const Contract contract(self.op, self.arguments(stack), &traced);
  const Kernel& kernel = select_kernel(self.op, /*device=*/{}, contract.dtypes());
  Stack results;
  for (const Param& result : self.op.results) {
    SizeVector<c10::SymInt> sizes;
    for (const int64_t code : contract.sizes_of(result)) sizes.push_back(traced.decode(code));
    push(results, meta_tensor(sizes, kScalarTypes[kernel.dtype(result)]));
  }
  self.finish(stack, results.data(), results.size());
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
