// The builder that `m.def` and `m.impl` return. Each call only records an option.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <opwright/define/registry.hpp>
#include <opwright/define/variants.hpp>
#include <opwright/shape/dim.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// What autocast does to an op's floating-point inputs.
enum class Autocast : uint8_t {
  lower_precision,  ///< Casts them to the autocast dtype, as for a matrix product.
  float32,          ///< Casts them to float32, as for a loss.
  promote,          ///< Casts them to the widest among them.
};

namespace detail {

struct CastBack {};

struct Binding {
  std::string_view parameter;
  std::string_view meaning;
};

}  // namespace detail

/// For `.autocast()`: results get the dtype that the first floating-point input had.
inline constexpr detail::CastBack cast_back;  // NOLINT(readability-identifier-naming)

/// For `.backward()` and `.jvp()`: treats a parameter or result of the rule as if it were called
/// `meaning`. That can also be "x.size(2)", "x.shape" or "x.dtype", which save no tensor, or
/// "None".
constexpr detail::Binding bind(std::string_view parameter, std::string_view meaning) {
  return {parameter, meaning};
}

namespace detail {

template <class T>
concept Text = std::is_convertible_v<const T&, std::string_view>;

/// Describes an op. The calls can come in any order.
///
/// Its type remembers the choices of types and the portable kernels so far, so that `dtypes` and a
/// call that names a kernel can each compile what the other asked for.
template <class Chosen = TypeList<>, class... Kernels>
class Definition;

template <class... Ts, class... Kernels>
class Definition<TypeList<Ts...>, Kernels...> {
 public:
  /// `owners` has the declaration that each of `Kernels` belongs to.
  using Owners = std::array<Declaration*, sizeof...(Kernels)>;

  Definition(Block* block, Declaration* op, const Owners& owners)
      : block_(block), op_(op), owners_(owners) {}

  // NOLINTBEGIN(modernize-use-nodiscard): any call may end the chain.

  /// The types that `T` takes, in this op's portable kernels and in those of its derivatives. For
  /// several type variables, give one `Types<...>` for each: every combination is compiled.
  template <class... Us>
  auto dtypes() const {
    constexpr bool kValid = kAreDTypes<Us...> || (sizeof...(Us) > 0 && (kListsDTypes<Us> && ...));
    static_assert(kValid,
                  "opwright: dtypes are bool, integers, float, double, or opwright's float16, "
                  "bfloat16, float8_e4m3fn, float8_e5m2 or complex. For several type variables, "
                  "give one ow::Types<...> for each");
    if constexpr (kValid) {
      [[maybe_unused]] size_t index = 0;
      (Kernels::add(owners_[index++], Choices<Us...>()), ...);
      using All = typename Joined<TypeList<Ts...>, Choices<Us...>>::type;
      return Definition<All, Kernels...>(block_, op_, owners_);
    } else {
      return *this;
    }
  }

  /// Replaces the body on the CPU with a portable kernel or an ATen function.
  template <class Kernel>
  auto cpu(Kernel kernel) const {
    return device_kernel<Device::cpu>(kernel);
  }

  /// Sets the CUDA kernel: a portable kernel or an ATen function.
  template <class Kernel>
  auto cuda(Kernel kernel) const {
    return device_kernel<Device::cuda>(kernel);
  }

  /// Sets an ATen function as the MPS kernel.
  template <class Function>
  Definition mps(Function function) const {
    return kernel(kMps.name, function);
  }

  /// Sets the function `entry` of Metal `source` as the MPS kernel of a portable op.
  Definition mps(std::string_view source, std::string_view entry) const {
    return with(OPWRIGHT_OPTION_METAL, entry, source);
  }

  /// On a device with no kernel, copies the tensors to the CPU and back, and warns once.
  Definition cpu_fallback() const { return with(OPWRIGHT_OPTION_CPU_FALLBACK); }

  /// Sets an ATen function as the kernel of any back end, named like "XPU" or by its DispatchKey.
  template <class Key, class Function>
  Definition kernel(Key key, Function function) const {
    add_option(op_, OPWRIGHT_OPTION_KERNEL, key_text(key), {},
               host_part<Function>().payload(function));
    return *this;
  }

  /// Makes an ATen op's function the kernel of these back ends, and not of the CPU. Each is named
  /// like "CUDA" or by its DispatchKey.
  template <class Key, class... Keys>
  Definition runs_on(Key key, Keys... more) const {
    return with_each(OPWRIGHT_OPTION_RUNS_ON, key_text(key), key_text(more)...);
  }

  /// Tensor arguments of an ATen op that may stay on the CPU when the others are on a device.
  Definition on_cpu(const Text auto&... names) const {
    return with_each(OPWRIGHT_OPTION_ON_CPU, names...);
  }

  /// An ATen op's arguments and results pass as under TORCH_LIBRARY: with no copy and no check.
  Definition as_is() const { return with(OPWRIGHT_OPTION_AS_IS); }

  /// Says how an ATen op's results look: an ATen function, or one `like(...)` per result.
  template <class... Rules>
  Definition fake(Rules... rules) const {
    (host_part<Rules>().add_fake(op_, rules), ...);
    return *this;
  }

  /// The body only calls other ops. It runs on every device and is its own fake.
  Definition any_device() const { return with(OPWRIGHT_OPTION_ANY_DEVICE); }

  /// PyTorch traces through the body, so it also gets derivatives and vmap from it.
  Definition composite() const { return with(OPWRIGHT_OPTION_COMPOSITE); }

  /// Computes dimensions and states conditions that shape text cannot express. `function` takes a
  /// `Dims&`.
  template <class Function>
  Definition shape(Function function) const {
    Dims dims;
    function(dims);
    dims.for_each_formula([&](std::string_view name, std::string_view formula) {
      add_option(op_, OPWRIGHT_OPTION_DIMENSION, name, formula);
    });
    dims.for_each_condition([&](std::string_view message, std::string_view formula) {
      add_option(op_, OPWRIGHT_OPTION_CONDITION, message, formula);
    });
    return *this;
  }

  /// Cuts the first dimension of `result` to the value of the result `count`, an int64 tensor of
  /// rank 0 that callers never see.
  Definition trim(std::string_view result, std::string_view count) const {
    return with(OPWRIGHT_OPTION_TRIM, result, count);
  }

  /// The op that computes gradients, bound by its parameters' names and by any `bind`s. Pass it, or
  /// its name if it is defined elsewhere in the library.
  template <class Op, std::same_as<Binding>... Bindings>
  auto backward(Op op, Bindings... bindings) const {
    (with(OPWRIGHT_OPTION_BIND_BACKWARD, bindings.parameter, bindings.meaning), ...);
    return companion(OPWRIGHT_OPTION_BACKWARD, op);
  }

  /// The op that computes tangents in forward mode. It is given like `backward`.
  template <class Op, std::same_as<Binding>... Bindings>
  auto jvp(Op op, Bindings... bindings) const {
    (with(OPWRIGHT_OPTION_BIND_JVP, bindings.parameter, bindings.meaning), ...);
    return companion(OPWRIGHT_OPTION_JVP, op);
  }

  /// The op to call under vmap. It has the same parameters, and its tensors have one more leading
  /// dimension. It is given like `backward`, and may be this op itself.
  template <class Op>
  auto vmap(Op op) const {
    return companion(OPWRIGHT_OPTION_VMAP, op);
  }

  /// Arguments that get no gradient, and results that carry none.
  Definition non_differentiable(const Text auto&... names) const {
    return with_each(OPWRIGHT_OPTION_NON_DIFFERENTIABLE, names...);
  }

  /// Results that derivatives can bind and callers never see.
  Definition saved_only(const Text auto&... names) const {
    return with_each(OPWRIGHT_OPTION_SAVED_ONLY, names...);
  }

  /// Takes part in autocast.
  Definition autocast(Autocast policy) const {
    constexpr std::array kNames{"lower_precision", "float32", "promote"};
    return with(OPWRIGHT_OPTION_AUTOCAST, kNames[static_cast<size_t>(policy)]);
  }

  /// Likewise, and with `cast_back` casts the results too.
  Definition autocast(Autocast policy, CastBack /*mark*/) const {
    return autocast(policy).with(OPWRIGHT_OPTION_CAST_BACK);
  }

  /// Names the results of an ATen op. One that is named like a mutated argument is that argument.
  Definition returns(const Text auto&... names) const {
    return with_each(OPWRIGHT_OPTION_RETURNS, names...);
  }

  /// Tensor arguments that an ATen op writes to, besides those taken by non-const reference.
  Definition mutates(const Text auto&... names) const {
    return with_each(OPWRIGHT_OPTION_MUTATES, names...);
  }

  /// Tensor arguments that an ATen op takes by non-const reference but only reads.
  Definition reads(const Text auto&... names) const {
    return with_each(OPWRIGHT_OPTION_READS, names...);
  }

  /// Tensor arguments whose strides an ATen kernel honours, so they need no contiguous copy. With
  /// no names, all of them.
  Definition strided(const Text auto&... names) const {
    if (sizeof...(names) == 0) return with(OPWRIGHT_OPTION_STRIDED);
    return with_each(OPWRIGHT_OPTION_STRIDED, names...);
  }

  /// The op does something that its schema cannot show, so it must never be traced and dropped.
  Definition side_effects() const { return with(OPWRIGHT_OPTION_SIDE_EFFECTS); }

  /// Registers the op under another name than its function's.
  Definition name(std::string_view op_name) const { return with(OPWRIGHT_OPTION_NAME, op_name); }

  /// Registers the op as `name.overload_name`.
  Definition overload(std::string_view overload_name) const {
    return with(OPWRIGHT_OPTION_OVERLOAD, overload_name);
  }

  /// Describes the op for `ops()` and for Python.
  Definition doc(std::string_view text) const { return with(OPWRIGHT_OPTION_DOC, text); }

  /// Adds PyTorch tags, each an `at::Tag` or its name.
  template <class... Tags>
  Definition tags(Tags... tag) const {
    (with(OPWRIGHT_OPTION_TAG, key_text(tag)), ...);
    return *this;
  }

  /// Takes an ATen op's names, defaults and mutation from a schema such as
  /// `"(Tensor! out, Tensor x) -> ()"`, which is checked against the C++ types. `mutates` and
  /// `reads` correct it.
  Definition schema(std::string_view text) const { return with(OPWRIGHT_OPTION_SCHEMA, text); }

  // NOLINTEND(modernize-use-nodiscard)

 private:
  template <class, class...>
  friend class Definition;
  friend struct Definer;

  Definition with(opwright_option_kind kind, std::string_view key = {},
                  std::string_view value = {}) const {
    add_option(op_, kind, key, value);
    return *this;
  }

  Definition with_each([[maybe_unused]] opwright_option_kind kind, const Text auto&... keys) const {
    (add_option(op_, kind, keys), ...);
    return *this;
  }

  template <class Key>
  static auto key_text(Key key) {
    if constexpr (Text<Key>) {
      return key;
    } else {
      return host_part<Key>().text(key);
    }
  }

  /// Compiles `Kernel` for the types so far, and remembers it for later ones.
  template <class Kernel>
  auto remember(Kernel /*variants*/, Declaration* owner) const {
    if constexpr (sizeof...(Ts) > 0) Kernel::add(owner, TypeList<Ts...>());
    std::array<Declaration*, sizeof...(Kernels) + 1> owners{};
    for (size_t i = 0; i != sizeof...(Kernels); ++i) owners[i] = owners_[i];
    owners.back() = owner;
    return Definition<TypeList<Ts...>, Kernels..., Kernel>(block_, op_, owners);
  }

  /// Gives `owner` the function that it is defined from, and a formula its derivatives.
  template <class Kernel>
  auto with_body(Declaration* owner, const Kernel& kernel) const {
    const auto defined = remember(add_body(owner, kernel), owner);
    if constexpr (requires { typename Kernel::Backward; }) {
      return defined
          .template derive<Kernel>(owner, OPWRIGHT_OPTION_DERIVED_BACKWARD,
                                   typename Kernel::Backward())
          .template derive<Kernel>(owner, OPWRIGHT_OPTION_DERIVED_JVP, typename Kernel::Jvp());
    } else {
      return defined;
    }
  }

  template <class Op, class Rule>
  auto derive(Declaration* owner, opwright_option_kind kind, Rule rule) const {
    const Pieces name{Op::name, "_derived_", Rule::Step::kName};
    return with_body(declare_rule(*block_, owner, kind, name, SignatureOf<Rule>::value,
                                  Place(Op::file, Op::line)),
                     rule);
  }

  template <Device Where, class Kernel>
  auto device_kernel(Kernel function) const {
    if constexpr (PortableKernel<Kernel>) {
      static_assert(Kernel::Devices::has(Where),
                    "opwright: this kernel is not built for that device. A CUDA kernel needs "
                    "OPWRIGHT_CUDA_KERNEL, or OPWRIGHT_KERNEL in a file that nvcc compiles");
      using Replacement = Variants<Kernel, CompiledFor<Where>, OPWRIGHT_OPTION_KERNEL>;
      Replacement::add(op_, TypeList<>());
      return remember(Replacement{}, op_);
    } else {
      return kernel(name_of(Where), function);
    }
  }

  template <class Op>
  auto companion(opwright_option_kind kind, Op op) const {
    if constexpr (Text<Op>) {
      return with(kind, op);
    } else if constexpr (!Declared<Op>) {
      static_assert(kNever<Op>,
                    "opwright: a plain function has no parameter names to bind. Define it with "
                    "m.def<&function>(\"name\", ow::arg(...)...) and pass \"name\" here");
      return *this;
    } else {
      const Place place(Op::file, Op::line);
      return with_body(declare_rule(*block_, op_, kind, {Op::name}, SignatureOf<Op>::value, place),
                       op);
    }
  }

  Block* block_;
  Declaration* op_;
  Owners owners_;
};

/// Starts a definition from its function.
struct Definer {
  template <class Kernel>
  static auto start(Block& block, Declaration* op, const Kernel& kernel) {
    return Definition<>(&block, op, {}).with_body(op, kernel);
  }
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
