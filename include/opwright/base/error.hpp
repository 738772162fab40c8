// The exception type, and the building of messages.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

#include <opwright/abi.h>
#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// What opwright throws for a wrong definition or a bad call. Python sees a RuntimeError.
class OPWRIGHT_VISIBLE Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// An argument that could not be converted. The host adds the names of the op and the argument.
class ArgumentError : public Error {
 public:
  ArgumentError(size_t position, const char* message) : Error(message), position_(position) {}
  size_t position() const { return position_; }

 private:
  size_t position_;
};

/// A fault that opwright has found in a kernel, as opposed to a call that the kernel refuses.
class KernelFault : public Error {
 public:
  using Error::Error;
};

constexpr std::string_view view(opwright_text text) { return {text.data, text.size}; }
constexpr opwright_text abi_text(std::string_view text) { return {text.data(), text.size()}; }

/// Text or an integer. Pieces are trivial, so a message costs its call site almost no code.
class Piece {
 public:
  // NOLINTBEGIN(google-explicit-constructor): messages are written as brace lists.
  Piece(const char* text) : Piece(std::string_view(text)) {}
  Piece(std::string_view text) : text_(text.empty() ? "" : text.data()), number_(text.size()) {}
  Piece(const std::string& text) : text_(text.data()), number_(text.size()) {}
  Piece(opwright_text text) : Piece(view(text)) {}
  Piece(std::integral auto number) : number_(static_cast<size_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  void append_to(std::string& message) const {
    if (text_ != nullptr) {
      message.append(text_, number_);
    } else {
      message.append(std::to_string(static_cast<int64_t>(number_)));
    }
  }

 private:
  const char* text_ = nullptr;
  size_t number_;
};

using Pieces = std::initializer_list<Piece>;

OPWRIGHT_OUT_OF_LINE inline void append(std::string& message, Pieces pieces) {
  for (const Piece& piece : pieces) piece.append_to(message);
}

/// Appends one more item of a list.
OPWRIGHT_OUT_OF_LINE inline void append_item(std::string& list, Pieces item,
                                             const char* comma = ", ") {
  if (!list.empty()) list += comma;
  append(list, item);
}

OPWRIGHT_OUT_OF_LINE inline std::string concat(Pieces pieces) {
  std::string message;
  append(message, pieces);
  return message;
}

[[noreturn]] OPWRIGHT_OUT_OF_LINE inline void fail(Pieces pieces) { throw Error(concat(pieces)); }

[[noreturn]] OPWRIGHT_OUT_OF_LINE inline void blame_kernel(Pieces pieces) {
  throw KernelFault(concat(pieces));
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
