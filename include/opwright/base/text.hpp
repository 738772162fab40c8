// Makes any bytes fit for a message.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
constexpr size_t character_length(std::string_view text) {
  const auto byte = [&](size_t at) {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
  };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  // These bounds leave out overlong forms, surrogates and what lies beyond Unicode.
  const int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < least || byte(1) > most) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t at = 2; at < length; ++at) {
    if (byte(at) < 0x80 || byte(at) > 0xBF) return 0;
  }
  return length;
}

/// Replaces each byte that is no UTF-8. A framework's Python side would fail on it, and lose the
/// rest.
inline std::string valid_text(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const size_t length = character_length(text);
    valid += length != 0 ? text.substr(0, length) : "\uFFFD";
    text.remove_prefix(length != 0 ? length : 1);
  }
  return valid;
}

OPWRIGHT_END_DETAIL
