// The choices of element types that `.dtypes<>()` lists.
#pragma once

#include <opwright/signature/type.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// For `.dtypes<>()`: the types that one variable of an OPWRIGHT_KERNEL_TEMPLATE takes.
template <class... Ts>
struct Types {};

OPWRIGHT_END_NAMESPACE

OPWRIGHT_BEGIN_DETAIL

/// Each way to continue `Chosen` with one type from each of the `Lists`.
template <class Chosen, class... Lists>
struct Product : std::type_identity<TypeList<Chosen>> {};
template <class... Chosen, class... Next, class... Rest>
struct Product<TypeList<Chosen...>, Types<Next...>, Rest...>
    : Joined<typename Product<TypeList<Chosen..., Next>, Rest...>::type...> {};

template <class... Ts>
inline constexpr bool kAreDTypes = sizeof...(Ts) > 0 && ((kDType<Ts> != OPWRIGHT_NO_DTYPE) && ...);

template <class List>
inline constexpr bool kListsDTypes = false;
template <class... Ts>
inline constexpr bool kListsDTypes<Types<Ts...>> = kAreDTypes<Ts...>;

/// A choice is a TypeList with one type for each variable. This lists those of `.dtypes<Us...>()`.
template <class... Us>
using Choices = typename std::conditional_t<kAreDTypes<Us...>, Product<TypeList<>, Types<Us...>>,
                                            Product<TypeList<>, Us...>>::type;

OPWRIGHT_END_DETAIL
