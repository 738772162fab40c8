// The ops of the namespace `opwright`. Through them, libraries find the hub and Python asks it.
#pragma once

#include <ATen/ops/zeros.h>

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/install.hpp>
#include <opwright/hosts/torch/slots.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class HubOps {
 public:
  /// The process's hub. The first library to ask provides it.
  OPWRIGHT_COLD static Hub& hub() {
    static Hub& found = find_hub();
    return found;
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
    SlotTable table;
    std::vector<c10::RegistrationHandleRAII> handles;
    std::mutex mutex;
    std::vector<std::string> attach_errors;
    std::vector<const Catalog*> attached;
  };

  OPWRIGHT_COLD static State& state() {
    static State& state = *new State;
    return state;
  }

  OPWRIGHT_COLD static IValue pop(Stack& stack) {
    IValue last = std::move(stack.back());
    stack.pop_back();
    return last;
  }

  OPWRIGHT_COLD static void define(const char* text, Function function) {
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    const c10::FunctionSchema schema = parse_schema(concat({"opwright::", text}));
    auto kernel = c10::KernelFunction::makeFromBoxedKernel(
        c10::BoxedKernel::makeFromFunctor(std::make_unique<BoxedFunction>(function)));
    state().handles.push_back(
        dispatcher.registerDef(schema, "opwright", {at::Tag::pt2_compliant_tag}));
    state().handles.push_back(
        dispatcher.registerImpl(schema.operator_name(), c10::DispatchKey::CompositeExplicitAutograd,
                                std::move(kernel), std::nullopt, nullptr, "opwright"));
  }

  /// Zeros are the right gradient exactly if all that is given is zero. On meta tensors, it is a
  /// fake.
  OPWRIGHT_COLD static void missing_gradient(Stack& stack) {
    const IValue message = pop(stack);
    const at::ScalarType dtype = pop(stack).toScalarType();
    const std::vector<c10::SymInt> sizes = pop(stack).toSymIntVector();
    c10::Device device = at::kMeta;
    for_each_tensor(pop(stack), [&](const at::Tensor& given) {
      device = given.device();
      if (!device.is_meta() && given.any().item<bool>()) fail({message.toStringRef()});
    });
    stack.emplace_back(device.is_meta() ? meta_tensor(sizes, dtype)
                                        : at::zeros_symint(sizes, at::device(device).dtype(dtype)));
  }

  /// Registers the ops of another library's registry.
  OPWRIGHT_COLD static void attach(Stack& stack) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a schema has no pointers.
    auto* catalog = new Catalog(*reinterpret_cast<const opwright_registry*>(pop(stack).toInt()));
    catalog->install_with(&install);
    state().table.report(catalog->update());
    const std::lock_guard lock(state().mutex);
    state().attached.push_back(catalog);
    for (std::string& error : catalog->errors()) state().attach_errors.push_back(std::move(error));
  }

  OPWRIGHT_COLD static void define_all() {
    define("ops() -> str[]", [](Stack& s) { s.push_back(string_list(state().table.names())); });
    define("errors() -> str[]", [](Stack& s) { s.push_back(string_list(state().table.errors())); });
    define("describe(str name) -> Dict(str, Any)",
           [](Stack& s) { s.back() = state().table.describe(s.back().toStringRef()); });
    define("_begin_load(str source) -> ()",
           [](Stack& s) { state().table.begin_load(pop(s).toStringRef()); });
    define("_attach(int registry) -> ()", &attach);
    define("_end_load() -> (str[], str[])", [](Stack& s) {
      const auto [names, errors] = state().table.end_load();
      s.push_back(string_list(names));
      s.push_back(string_list(errors));
    });
    define(
        "_missing_gradient(Tensor[] given, SymInt[] size, ScalarType dtype, str message) -> Tensor",
        &missing_gradient);
    define("_hub_v1() -> int", [](Stack& s) {
      s.emplace_back(reinterpret_cast<int64_t>(static_cast<Hub*>(&state().table)));
    });
    state().table.watch([] {
      const std::lock_guard lock(state().mutex);
      return state().attach_errors;
    });
  }

  OPWRIGHT_COLD static Hub& find_hub() {
    if (!c10::Dispatcher::singleton().findSchema({"opwright::_hub_v1", ""})) define_all();
    return running_hub();
  }
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
