// The list of declarations that each binary keeps and exports. Nothing here checks them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <opwright/abi.h>
#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// A copy that is never freed: hosts may read it until the process ends.
OPWRIGHT_OUT_OF_LINE inline opwright_text keep(std::string_view text) {
  if (text.empty()) return {};
  return {static_cast<char*>(std::memcpy(new char[text.size()], text.data(), text.size())),
          text.size()};
}

/// A declaration while its builder is at work.
struct Declaration : opwright_declaration {
  opwright_option* last_option = nullptr;
  Declaration* earlier = nullptr;  // In its library block, until that is published.
  bool published = false;
};

/// Whether all of a binary's blocks are counted before any runs.
inline constexpr bool kBlocksAreCounted = OPWRIGHT_DETAIL_RUNS_FIRST;

/// The declarations of this binary. Writers only append, so readers need no lock.
class Registry {
 public:
  static Registry& local() {
    static constinit Registry registry;
    return registry;
  }

  const opwright_registry& exported() const { return exported_; }

  /// Appends a block's declarations, given the last of them.
  OPWRIGHT_OUT_OF_LINE void publish(Declaration* last) {
    const opwright_declaration* first = nullptr;
    for (Declaration* declaration = last; declaration != nullptr;
         declaration = declaration->earlier) {
      declaration->next = first;
      declaration->published = true;
      first = declaration;
    }
    if (first == nullptr) return;
    const opwright_declaration** end = exchange_shared(end_, &last->next);
    exchange_shared(end != nullptr ? *end : exported_.declarations, first);
  }

  // Static blocks are counted before any runs. So the listener hears of a library once, when all
  // its files have spoken, whatever their order.
  void expect_block() { ++waiting_blocks_; }
  void finish_block() {
    --waiting_blocks_;
    notify();
  }

  void listen(void (*listener)()) {
    listener_ = listener;
    notify();
  }

  void notify() const {
    if (waiting_blocks_ <= 0 && listener_ != nullptr) listener_();
  }

 private:
  opwright_registry exported_{sizeof(opwright_registry), OPWRIGHT_FORMAT_VERSION, nullptr};
  const opwright_declaration** end_ = nullptr;
  int waiting_blocks_ = 0;
  void (*listener_)() = nullptr;
};

/// The declaration behind `previous`, or the first if that is null.
inline const opwright_declaration* next_declaration(const opwright_registry& registry,
                                                    const opwright_declaration* previous) {
  return load_shared(previous != nullptr ? previous->next : registry.declarations);
}

/// The declarations of one library block, published together.
class Block {
 public:
  explicit Block(std::string_view space) : space_(keep(space)) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() {
    if (!space_is_shared_) delete[] space_.data;
  }

  OPWRIGHT_OUT_OF_LINE Declaration* declare(opwright_declaration_kind kind, std::string_view name,
                                            const opwright_signature* signature, Place place) {
    space_is_shared_ = true;
    last_ = new Declaration{{sizeof(opwright_declaration), nullptr, kind, place.line,
                             abi_text(place.file), space_, keep(name), signature, nullptr},
                            nullptr,
                            last_};
    return last_;
  }

  /// Replaces what the block has declared, which may be half built, with an error.
  OPWRIGHT_OUT_OF_LINE void abandon(std::string_view message, Place place) {
    Declaration* const dropped = last_;
    last_ = nullptr;
    declare(OPWRIGHT_FAILURE, message, nullptr, place);
    for (Declaration* declaration = dropped; declaration != nullptr;) {
      Declaration* const earlier = declaration->earlier;
      free_declaration(declaration);
      declaration = earlier;
    }
  }

  /// Null if it has declared nothing. Each leads to the earlier one.
  Declaration* last() const { return last_; }

  void publish() {
    Registry::local().publish(last_);
    last_ = nullptr;
  }

 private:
  static void free_declaration(const Declaration* declaration) {
    for (const opwright_option* option = declaration->options; option != nullptr;) {
      const opwright_option* const next = option->next;
      delete[] option->key.data;
      delete[] option->value.data;
      delete option;
      option = next;
    }
    delete[] declaration->name.data;
    delete declaration;
  }

  opwright_text space_;
  bool space_is_shared_ = false;
  Declaration* last_ = nullptr;
};

/// Publishes an error that no exception could carry to anyone.
OPWRIGHT_OUT_OF_LINE inline void publish_failure(std::string_view space, Pieces message,
                                                 Place place) {
  Block block(space);
  block.abandon(concat(message), place);
  block.publish();
  Registry::local().notify();
}

/// What an option holds besides text.
struct Payload {
  const opwright_signature* signature = nullptr;
  const void* data = nullptr;
  void (*function)() = nullptr;
};

OPWRIGHT_OUT_OF_LINE inline void add_option(Declaration* to, opwright_option_kind kind,
                                            std::string_view key = {}, std::string_view value = {},
                                            const Payload& payload = {}) {
  if (to->published) {
    return publish_failure(
        view(to->space),
        {to->name, " was changed after it was registered. Make all builder calls in one statement"},
        Place(to->file.data, to->line));
  }
  auto* option = new opwright_option{sizeof(opwright_option),
                                     nullptr,
                                     kind,
                                     keep(key),
                                     keep(value),
                                     payload.signature,
                                     payload.data,
                                     payload.function};
  (to->last_option != nullptr ? to->last_option->next : to->options) = option;
  to->last_option = option;
}

/// Declares an op that exists because `owner` names it as a rule of this `kind`.
OPWRIGHT_OUT_OF_LINE inline Declaration* declare_rule(Block& block, Declaration* owner,
                                                      opwright_option_kind kind, Pieces name,
                                                      const opwright_signature& signature,
                                                      Place place) {
  const std::string text = concat(name);
  add_option(owner, kind, text, concat({place.file, ":", place.line}));
  return block.declare(OPWRIGHT_IMPLIED, text, &signature, place);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE

/// The registry of the binary that exports this symbol.
OPWRIGHT_DETAIL_EXPORT inline const opwright_registry* opwright_registry_v1() {
  return &opwright::detail::Registry::local().exported();
}
