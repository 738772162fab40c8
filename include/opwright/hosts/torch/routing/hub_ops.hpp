// The ops of the namespace `opwright`. Through them, libraries find the hub and Python asks it.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/hub/name_table.hpp>
#include <opwright/hosts/torch/routing/extension_table.hpp>
#include <opwright/hosts/torch/routing/install.hpp>

OPWRIGHT_BEGIN_DETAIL

class HubOps {
 public:
  /// Defines those that no other library has. So the first library provides the process's hub.
  static void start() {
    define_queries();
    define_loading();
    define(
        "_missing_gradient(Tensor[] given, SymInt[] size, ScalarType dtype, str message) -> Tensor",
        &missing_gradient);
    define("_hub_v1() -> int", [](Stack& s) {
      s.emplace_back(reinterpret_cast<int64_t>(static_cast<Hub*>(&state().table)));
    });
    define("_extensions_v1() -> int", [](Stack& s) {
      s.emplace_back(reinterpret_cast<int64_t>(static_cast<Extensions*>(&state().extensions)));
    });
    running_hub().watch([] {
      const std::lock_guard lock(state().mutex);
      return state().attach_errors;
    });
  }

 private:
  using Function = void (*)(Stack& stack);

  struct BoxedFunction final : c10::OperatorKernel {
    explicit BoxedFunction(Function run) : function(run) {}
    void operator()(const c10::OperatorHandle& /*op*/, c10::DispatchKeySet /*keys*/,
                    Stack* stack) const {
      function(*stack);
    }
    Function function;
  };

  // Never destroyed: an op may be called while the process ends.
  struct State {
    NameTable table;
    ExtensionTable extensions;
    std::vector<c10::RegistrationHandleRAII> handles;
    std::mutex mutex;
    std::vector<std::string> attach_errors;
    std::vector<const Catalog*> attached;
  };

  static State& state() {
    static State& state = *new State;
    return state;
  }

  static const opwright_registry& pop_registry(Stack& stack) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a schema has no pointers.
    return *reinterpret_cast<const opwright_registry*>(pop(stack).toInt());
  }

  static IValue pop(Stack& stack) {
    IValue last = std::move(stack.back());
    stack.pop_back();
    return last;
  }

  static void define(const char* text, Function function) {
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    c10::FunctionSchema schema = parse_schema(concat({"opwright::", text}));
    const c10::OperatorName name = schema.operator_name();
    if (dispatcher.findSchema(name)) return;
    state().handles.push_back(
        dispatcher.registerDef(std::move(schema), "opwright", {at::Tag::pt2_compliant_tag}));
    state().handles.push_back(register_kernel(
        name, c10::DispatchKey::CompositeExplicitAutograd,
        c10::BoxedKernel::makeFromFunctor(std::make_unique<BoxedFunction>(function)), "opwright"));
  }

  /// Zeros are the right gradient exactly if all that is given is zero. On meta tensors, it is a
  /// fake.
  static void missing_gradient(Stack& stack) {
    const IValue message = pop(stack);
    const at::ScalarType dtype = pop(stack).toScalarType();
    const IValue sizes = pop(stack);
    const IValue gradients = pop(stack);
    c10::Device device = at::kMeta;
    for (const at::Tensor& given : TensorsIn(gradients)) {
      device = given.device();
      if (!device.is_meta() && given.any().item<bool>()) fail({message.toStringRef()});
    }
    stack.emplace_back(zero_tensor(sizes.toListRef(), at::device(device).dtype(dtype)));
  }

  /// Registers the ops of another library's registry.
  static void attach(Stack& stack) {
    auto* catalog = new Catalog(pop_registry(stack));
    catalog->install_with(kTorchInstaller);
    state().table.report(catalog->update());
    const std::lock_guard lock(state().mutex);
    state().attached.push_back(catalog);
    for (const std::string& error : catalog->errors()) state().attach_errors.emplace_back(error);
  }

  /// Gives the name under which a library's own definition of an op stays.
  static void own_name(Stack& stack) {
    const opwright_registry& registry = pop_registry(stack);
    keep_build(registry);
    stack.back() = name_for(registry, Names::own, stack.back().toStringRef());
  }

  static void define_queries() {
    define("ops() -> str[]", [](Stack& s) { s.emplace_back(string_list(state().table.names())); });
    define("errors() -> str[]",
           [](Stack& s) { s.emplace_back(string_list(state().table.errors())); });
    define("describe(str name) -> Dict(str, Any)",
           [](Stack& s) { s.back() = state().table.describe(s.back().toStringRef()); });
  }

  /// For python/opwright/hosts/torch/full.py.
  static void define_loading() {
    define("_begin_load(str source) -> ()",
           [](Stack& s) { state().table.begin_load(pop(s).toStringRef()); });
    define("_attach(int registry) -> ()", &attach);
    define("_end_load() -> (str[], str[])", [](Stack& s) {
      const auto [names, errors] = state().table.end_load();
      s.emplace_back(string_list(names));
      s.emplace_back(string_list(errors));
    });
    define("_own_name(str name, int registry) -> str", &own_name);
    // Who registers its own ops is otherwise first seen here when its file may have changed.
    define("_read_build(int registry) -> ()", [](Stack& s) { build_of(pop_registry(s)); });
    define("_definition(str name) -> int", [](Stack& s) {
      s.back() =
          reinterpret_cast<int64_t>(running_hub().reserve(s.back().toStringRef()).router.load());
    });
  }
};

OPWRIGHT_END_DETAIL
