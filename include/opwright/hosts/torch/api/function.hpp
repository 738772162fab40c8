// Erases a function on ATen types into a signature and a way to call it.
#pragma once

#include <ATen/core/enum_tag.h>

#include <cstddef>
#include <exception>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include <opwright/define/variants.hpp>
#include <opwright/hosts/torch/api/box.hpp>
#include <opwright/signature/function.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Calls `function` with one IValue per argument, and sets one per result. Compiled libraries hand
/// this to hosts of later releases, so it never changes.
using Thunk = void (*)(const void* function, IValue* arguments, IValue* results);

/// Holds an argument in the type of its parameter for the length of a call.
template <class T>
class Unboxed {
 public:
  Unboxed(IValue* arguments, size_t position, Arena& arena) try
      : value_(unbox<T>(arguments[position], arena)) {
  } catch (const std::exception& error) {
    throw ArgumentError(position, error.what());
  }
  T& get() { return value_; }

 private:
  T value_;
};

template <>
class Unboxed<at::Tensor> {
 public:
  Unboxed(IValue* arguments, size_t position, Arena& /*arena*/)
      : tensor_(&arguments[position].toTensor()) {}
  at::Tensor& get() { return *tensor_; }

 private:
  at::Tensor* tensor_;
};

/// For a list or optional of tensors that is mutated. It goes back onto the stack, where the host
/// sees whether the function has assigned to it.
template <class T>
class Returned : public Unboxed<T> {
 public:
  Returned(IValue* arguments, size_t position, Arena& arena)
      : Unboxed<T>(arguments, position, arena), place_(arguments + position) {}
  Returned(const Returned&) = delete;
  Returned& operator=(const Returned&) = delete;
  ~Returned() { *place_ = box(this->get()); }  // NOLINT(bugprone-exception-escape)

 private:
  IValue* place_;
};

template <class Param, class T = std::remove_cvref_t<Param>>
using Holder = std::conditional_t<AtenStyle::of<Param>().flags != 0 &&
                                      Type<T>::code.wrappers != 0 && !Type<T>::code.converted,
                                  Returned<T>, Unboxed<T>>;

// A by-value parameter gets a copy: the host looks at the stack again after the call.
template <class Param, class T>
decltype(auto) pass_as(T& value) {
  if constexpr (std::is_lvalue_reference_v<Param>) {
    return (value);
  } else {
    return T(value);
  }
}

template <class R, class Plain = std::remove_cvref_t<R>>
void box_results(R&& returned, IValue* results) {
  if constexpr (std::is_same_v<R, at::Tensor>) {
    *results = std::forward<R>(returned);
  } else if constexpr (std::is_same_v<typename ResultsOf<Plain>::type, TypeList<Plain>>) {
    *results = box(returned);
  } else {
    std::apply([&](const auto&... result) { ((*results++ = box(result)), ...); }, returned);
  }
}

template <class R, class... Ps, size_t... I>
void call_unboxed(R (*function)(Ps...), [[maybe_unused]] IValue* arguments,
                  [[maybe_unused]] IValue* results, std::index_sequence<I...> /*positions*/) {
  [[maybe_unused]] Arena arena;
  if constexpr (std::is_void_v<R>) {
    function(pass_as<Ps>(Holder<Ps>(arguments, I, arena).get())...);
  } else {
    box_results(function(pass_as<Ps>(Holder<Ps>(arguments, I, arena).get())...), results);
  }
}

/// One instance serves all functions of a type.
template <class R, class... Ps>
void thunk(const void* function, IValue* arguments, IValue* results) {
  call_unboxed(reinterpret_cast<R (*)(Ps...)>(const_cast<void*>(function)), arguments, results,
               std::index_sequence_for<Ps...>());
}

/// A custom class has its name only at run time.
template <class T>
void name_type([[maybe_unused]] Declaration* to, [[maybe_unused]] size_t position) {
  if constexpr (!Type<T>::code.is_opaque()) {
    return;
  } else if constexpr (Converted<T>) {
    name_type<typename Convert<T>::As>(to, position);
  } else if constexpr (Type<T>::code.wrappers != 0) {
    name_type<typename Type<T>::Element>(to, position);
  } else {
    try {
      add_option(to, OPWRIGHT_OPTION_TYPE_NAME, concat({position}), c10::getTypePtr<T>()->str());
    } catch (const c10::Error&) {
      return;  // The catalog refuses the op. To throw from TORCH_LIBRARY would abort the process.
    }
  }
}

template <class Source, class R, class... Ps>
struct AtenFunction {
  using Results = typename ResultsOf<std::remove_const_t<R>>::type;
  using Signature = detail::Signature<Source, AtenStyle, TypeList<Ps...>, Results>;

  static Payload payload([[maybe_unused]] R (*function)(Ps...)) {
    if constexpr (Signature::kValid) {
      const Thunk call = &thunk<R, Ps...>;
      return {&Signature::value, reinterpret_cast<const void*>(function),
              reinterpret_cast<void (*)()>(call)};
    } else {
      return {};
    }
  }

  static void name_types([[maybe_unused]] Declaration* to) {
    if constexpr (Signature::kValid) name_each(to, Results());
  }

  template <class... Rs>
  static void name_each([[maybe_unused]] Declaration* to, TypeList<Rs...> /*results*/) {
    [[maybe_unused]] size_t position = 0;
    (name_type<std::remove_cvref_t<Ps>>(to, position++), ...);
    (name_type<std::remove_cvref_t<Rs>>(to, position++), ...);
  }

  static void add_fake(Declaration* to, R (*function)(Ps...)) {
    add_option(to, OPWRIGHT_OPTION_KERNEL, kFakeDevice, {}, payload(function));
  }
};

template <class R, class... Ps, bool NoExcept>
struct HostPart<R (*)(Ps...) noexcept(NoExcept)> : AtenFunction<NoText, R, Ps...> {};

/// A lambda without captures.
template <class Lambda>
  requires(std::is_class_v<Lambda> &&
           std::is_function_v<std::remove_pointer_t<decltype(+Lambda())>>)
struct HostPart<Lambda> : HostPart<decltype(+Lambda())> {};

/// What OPWRIGHT_OP declares.
template <class Op>
concept AtenOp = Declared<Op> && !PortableKernel<Op>;

template <class Op, class Pointer = decltype(&Op::template signature<void>)>
struct DeclaredFunction;

template <class Op, class R, class... Ps, bool NoExcept>
struct DeclaredFunction<Op, R (*)(Ps...) noexcept(NoExcept)> : AtenFunction<Op, R, Ps...> {
  using Base = AtenFunction<Op, R, Ps...>;

  static R body(Ps... args) { return Op::run(static_cast<Ps&&>(args)...); }
  static Payload payload(Op /*op*/) { return Base::payload(&body); }
  static void add_fake(Declaration* to, Op /*op*/) { Base::add_fake(to, &body); }
};

template <AtenOp Op>
struct HostPart<Op> : DeclaredFunction<Op> {};

template <>
struct HostPart<c10::DispatchKey> {
  static std::string text(c10::DispatchKey key) { return c10::toString(key); }
};

template <>
struct HostPart<at::Tag> {
  static std::string text(at::Tag tag) { return concat({static_cast<int>(tag)}); }
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
