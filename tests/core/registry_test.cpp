// Defining, extending, replacing and listing ops.
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include <opwright/call/batching.hpp>

#include "stand_in_host.hpp"
#include "support.hpp"
#include "thread_host.hpp"

namespace {

using namespace ow::detail;
using testing::Contains, testing::Not;

constexpr int kLineOfOne = __LINE__ + 1;
OPWRIGHT_KERNEL(one, (In<T, "n">, Out<T, ""> out)) { out() = 1; }
OPWRIGHT_KERNEL(two, (In<T, "n">, Out<T, ""> out)) { out() = 2; }
OPWRIGHT_KERNEL(other, (Out<float, ""> out, int a, double b = 2, bool c = true)) {
  out() = static_cast<float>(c ? a : b);
}

template <class T = float>
T result_of(const std::string& name) {
  return call(op_named(name), {Array::of<T>({1})})[0].template values<T>()[0];
}

bool has_error(const std::string& part) {
  for (const std::string& error : ow::definition_errors()) {
    if (error.find(space()) != std::string::npos && error.find(part) != std::string::npos)
      return true;
  }
  return false;
}

}  // namespace

// registry_rules_test.cpp defines `defined_there` and extends `defined_here`, so whichever file is
// initialised first, one extension comes before its op.
OPWRIGHT_LIBRARY(two_files, m) {
  m.def(one).name("defined_here").dtypes<float, double>();
  m.impl("defined_there").cpu(two).dtypes<float>();
}

OPWRIGHT_LIBRARY(ABlockThatThrowsAtLoadIsReported, m) {
  m.def(one).dtypes<float>();
  throw std::runtime_error("expected by a test");
}

namespace {

TEST(Library, SpansFilesInAnyOrder) {
  EXPECT_EQ(result_of("two_files::defined_here"), 3);
  EXPECT_EQ(result_of<double>("two_files::defined_here"), 1);
  EXPECT_EQ(result_of("two_files::defined_there"), 2);
}

TEST(Library, ABlockThatThrowsAtLoadIsReported) {
  EXPECT_TRUE(has_error("expected by a test"));
  EXPECT_FALSE(exists("one"));
}

TEST(Library, TellsItsListenerOnceAllBlocksHaveRun) {
  static int calls;
  calls = 0;
  Registry registry;
  registry.expect_block();
  registry.expect_block();
  registry.listen([] { ++calls; });
  registry.finish_block();
  EXPECT_EQ(calls, 0);
  registry.finish_block();
  EXPECT_EQ(calls, 1);
}

TEST(Query, DescribesAnOp) {
  DEFINE(m.def(one)
             .overload("v2")
             .dtypes<double, ow::float16>()
             .doc("Gives 1.")
             .mps("source", "entry");
         m.def<kFunction<Tensor(Tensor)>>("opaque").any_device();
         m.def<kFunction<Tensor(Tensor)>>("several")
             .kernel("XPU", kFunction<Tensor(Tensor), 1>)
             .fake(kFunction<Tensor(Tensor), 2>));
  EXPECT_FALSE(exists("one"));
  const ow::OpInfo info = ow::find_op("DescribesAnOp::one.v2").value();
  EXPECT_EQ(info.schema, "DescribesAnOp::one.v2(Tensor _0) -> Tensor");
  EXPECT_THAT(info.devices, ElementsAre("CPU", "MPS"));
  EXPECT_THAT(info.dtypes, ElementsAre("float64", "float16"));
  EXPECT_EQ(info.place, __FILE__ ":" + std::to_string(kLineOfOne));
  EXPECT_EQ(info.doc, "Gives 1.");

  const std::vector<ow::OpInfo> all = ow::ops();
  EXPECT_EQ(all[all.size() - 3].name, info.name);
  EXPECT_THAT(all[all.size() - 2].devices, ElementsAre("any"));
  EXPECT_THAT(all.back().devices, ElementsAre("CPU", "XPU"));
  EXPECT_THAT(all.back().place, HasSubstr(__FILE__));
}

TEST(Define, RegistersTheRightOpsBesideAWrongOne) {
  EXPECT_REFUSED("one uses T", m.def(one); m.def(two).dtypes<float>());
  EXPECT_FALSE(exists("one"));
  EXPECT_TRUE(exists("two"));
  EXPECT_TRUE(has_error("::one (" __FILE__ ":" + std::to_string(kLineOfOne) + "): one uses T"));
  DEFINE(m.def(one).dtypes<float>());
  EXPECT_EQ(result_of("one"), 1);
}

TEST(Define, RegistersNothingIfItsBodyThrows) {
  EXPECT_REFUSED("midway", m.def(one).dtypes<float>().doc("text");
                 throw std::runtime_error("midway"));
  EXPECT_FALSE(exists("one"));
  DEFINE(std::ignore = m);
}

TEST(Define, ReportsABuilderThatOutlivesItsBlock) {
  std::vector<Definition<>> kept;
  ow::define(space(), [&](ow::Library& m) {
    m.def(other);
    kept.push_back(m.impl("other"));
  });
  kept[0].doc("late");
  EXPECT_TRUE(has_error("other was changed after it was registered"));
  EXPECT_EQ(op_named("other").doc, "");
}

TEST(DoubleDefinition, WithTheSameSchemaReplaces) {
  DEFINE(m.def(one).dtypes<float>(); m.def(two).name("one").dtypes<float>());
  EXPECT_EQ(result_of("one"), 2);
  const Op& replaced = op_named("one");
  DEFINE(m.def(one).dtypes<float>());
  EXPECT_EQ(result_of("one"), 1);
  EXPECT_THAT(call(replaced, {Array::of({1})})[0].values(), ElementsAre(2));
}

TEST(DoubleDefinition, WithAnotherSchemaNamesBothAndKeepsTheFirst) {
  const std::string error = define([](ow::Library& m) {
    m.def(one).dtypes<float>();
    m.def(other).name("one");
  });
  EXPECT_THAT(error, HasSubstr("already defined with another schema"));
  EXPECT_THAT(error,
              HasSubstr("::one(Tensor _0) -> Tensor (" __FILE__ ":" + std::to_string(kLineOfOne)));
  EXPECT_THAT(error, HasSubstr("::one(SymInt a, float b=2.0, bool c=True)"));
  EXPECT_REFUSED("already defined", m.def(other).name("one"));
  EXPECT_EQ(result_of("one"), 1);
}

TEST(Impl, WaitsForItsOp) {
  EXPECT_REFUSED("m.impl() names no op", m.impl("one").dtypes<float>().cpu(two));
  EXPECT_TRUE(has_error("names no op"));
  DEFINE(m.def(other));
  DEFINE(m.def(one).dtypes<float, double>());
  EXPECT_FALSE(has_error("names no op"));
  EXPECT_EQ(result_of("one"), 2);
  EXPECT_EQ(result_of<double>("one"), 1);
}

TEST(Impl, ThatIsWrongSpoilsNothingElse) {
  DEFINE(m.def(one).dtypes<float>());
  EXPECT_REFUSED("m.impl() adds to it at " __FILE__, m.impl("one").cpu(other));
  EXPECT_EQ(result_of("one"), 1);
  DEFINE(m.impl("one").cpu(two).dtypes<float>());
  EXPECT_EQ(result_of("one"), 2);

  EXPECT_REFUSED("another signature", m.def(two).dtypes<float>(); m.impl("two").cpu(other));
  EXPECT_FALSE(exists("two"));
  DEFINE(m.def(two).dtypes<float>());
}

TEST(Impl, FindsAnOverloadBothWays) {
  DEFINE(m.def(one).overload("a").dtypes<float>(); m.impl("one.a").doc("text");
         m.impl("one").overload("a").cpu_fallback());
  EXPECT_EQ(op_named("one.a").doc, "text");
  EXPECT_TRUE(op_named("one.a").cpu_fallback);
}

TEST(Builder, TakesItsCallsInAnyOrder) {
  DEFINE(m.def(one).name("a").dtypes<float, double>().cpu(two);
         m.def(one).cpu(two).dtypes<float, double>().name("b");
         m.def(one).dtypes<float>().name("c").cpu(two).dtypes<double, float>());
  for (const char* name : {"a", "b", "c"}) {
    EXPECT_EQ(result_of(name) + result_of<double>(name), 4) << name;
    EXPECT_EQ(op_named(name).kernels.size(), 4U) << name;
  }
}

TEST(Builder, RecordsWhatHostsNeed) {
  using Function = std::tuple<Tensor, Tensor, Tensor>(Tensor, Tensor);
  DEFINE(m.def<kFunction<Function>>("f", arg("x"), arg("y"))
             .trim("rows", "count")
             .saved_only("state")
             .non_differentiable("y", "rows")
             .strided("y")
             .fake(Like{"y"}, Like{"x"}, Like{"x"})
             .tags("pointwise", "core")
             .autocast(ow::Autocast::promote)
             .returns("rows", "state", "count");
         m.def<kFunction<void(Tensor)>>("g").side_effects().strided());
  const Op& op = op_named("f");
  EXPECT_EQ(schema("f"), "(Tensor x, Tensor y) -> Tensor");
  EXPECT_EQ(op.results[0].cut_to, 2U);
  EXPECT_EQ(op.results[0].sizes_like, 1U);
  EXPECT_TRUE(op.arguments[0].differentiable && !op.arguments[1].differentiable &&
              !op.results[0].differentiable);
  EXPECT_TRUE(!op.arguments[0].strided && op.arguments[1].strided);
  EXPECT_THAT(op.tags, ElementsAre("pointwise", "core"));
  EXPECT_EQ(op.autocast, "promote");
  EXPECT_EQ(schema("g"), "(Tensor _0) -> ()");
  EXPECT_TRUE(op_named("g").arguments[0].strided);
}

TEST(Args, RenameAndOverride) {
  DEFINE(m.def(other, arg("x"), ow::kw_only(), arg("y"), arg("z") = false).name("renamed");
         m.def(other, arg("b") = 0.5F).name("by_name");
         m.def(other, ow::kw_only(), arg("c")).name("keyword");
         m.def<kFunction<int(std::vector<int>, int)>>("late", arg("a") = {1, 2}, ow::kw_only(),
                                                      arg("b")));
  EXPECT_EQ(schema("renamed"), "(SymInt x, *, float y=2.0, bool z=False) -> Tensor");
  EXPECT_EQ(schema("by_name"), "(SymInt a, float b=0.5, bool c=True) -> Tensor");
  EXPECT_EQ(schema("keyword"), "(SymInt a, float b=2.0, *, bool c=True) -> Tensor");
  EXPECT_EQ(schema("late"), "(SymInt[] a=[1, 2], *, SymInt b) -> SymInt");
}

TEST(Mutation, FollowsReferencesUnlessToldOtherwise) {
  DEFINE(m.def<kFunction<void(Tensor&, const Tensor&)>>("swapped", arg("a"), arg("b"))
             .reads("a")
             .mutates("b");
         m.def<kFunction<Tensor&(Tensor, Tensor&)>>("in_place");
         m.def<kFunction<Tensor&(Tensor&, Tensor&)>>("named", arg("a"), arg("b")).returns("b"));
  EXPECT_EQ(schema("swapped"), "(Tensor a, Tensor(a1!) b) -> ()");
  EXPECT_EQ(schema("in_place"), "(Tensor _0, Tensor(a1!) _1) -> Tensor(a1!)");
  EXPECT_EQ(schema("named"), "(Tensor(a0!) a, Tensor(a1!) b) -> Tensor(a1!)");
}

OPWRIGHT_KERNEL(per_slice, (In<float, "n">, InOut<float, "... n">, Out<float, "...">)) {}
OPWRIGHT_KERNEL(sums_slices, (In<float, "... n">, Out<float, "n">)) {}
OPWRIGHT_KERNEL(shares_state, (In<float, "... n">, InOut<float, "n">)) {}

TEST(Slices, AreIndependentOnlyIfAllThatIsWrittenHasDots) {
  DEFINE(m.def(per_slice); m.def(sums_slices); m.def(shares_state));
  EXPECT_TRUE(slices_are_independent(op_named("per_slice")));
  EXPECT_FALSE(slices_are_independent(op_named("sums_slices")));
  EXPECT_FALSE(slices_are_independent(op_named("shares_state")));
}

std::vector<std::string> installed;

void install(const Op& op) {
  if (op.doc == "unwanted") throw std::runtime_error("the host says no");
  installed.push_back(op.full_name());
}

TEST(Catalog, HandsEachOpToItsHost) {
  DEFINE(m.def(one).dtypes<float>(); m.def(other).doc("unwanted"));
  EXPECT_REFUSED("absent is not defined",
                 m.def(two).name("one").dtypes<float>().backward("absent"));
  // A second reader of the exported symbol, as in another binary.
  Catalog catalog(*opwright_registry_v1());
  catalog.update();
  catalog.install_with({.install = &install});
  EXPECT_THAT(catalog.errors(), Not(Contains("")));
  EXPECT_THAT(catalog.update(), HasSubstr("the host says no"));
  EXPECT_EQ(std::count(installed.begin(), installed.end(), space() + "::one"), 1);
  EXPECT_EQ(catalog.find(space() + "::other"), nullptr);

  installed.clear();
  EXPECT_EQ(catalog.update(), "");
  EXPECT_THAT(installed, ElementsAre());
  DEFINE(m.def(two).dtypes<float>());
  catalog.update();
  EXPECT_THAT(installed, Contains(space() + "::two"));
}

TEST(Catalog, ReadsLargerStructsAndRefusesWhatItDoesNotKnow) {
  struct LaterParam {
    opwright_param known;
    int64_t added;
  };
  const auto param = [](const char* name, uint32_t flags) {
    return LaterParam{{sizeof(LaterParam), abi_text(name), {}, abi_text("n"), 0, 0, 0, flags}, -1};
  };
  std::array params{param("x", 0), param("y", OPWRIGHT_PARAM_RESULT)};
  const opwright_signature signature{sizeof(signature), 1, 2, &params[0].known, {}, {}};
  std::array<uint8_t, 2> dtypes{OPWRIGHT_BOOL, OPWRIGHT_BOOL};
  const opwright_kernel kernel{sizeof(kernel), OPWRIGHT_NO_DTYPE, dtypes.data(),
                               nullptr,        nullptr,           nullptr};
  opwright_option option{sizeof(option),  nullptr, OPWRIGHT_OPTION_BODY,
                         abi_text("CPU"), {},      &signature,
                         &kernel,         nullptr};
  const opwright_declaration declaration{
      sizeof(declaration), nullptr,       OPWRIGHT_DEFINITION, 1,      {},
      abi_text("a"),       abi_text("b"), &signature,          &option};
  opwright_registry registry{sizeof(registry), OPWRIGHT_FORMAT_VERSION, &declaration};

  Catalog catalog(registry);
  ASSERT_EQ(catalog.update(), "");
  EXPECT_EQ(catalog.find("a::b")->results[0].name, "y");
  dtypes[0] = 99;
  EXPECT_THAT(Catalog(registry).update(), HasSubstr("needs a newer release"));
  option.kind = 99;
  EXPECT_THAT(Catalog(registry).update(), HasSubstr("needs a newer release"));
  option.kind = OPWRIGHT_OPTION_DOC;
  params[0].known.kind = 99;
  EXPECT_THAT(Catalog(registry).update(), HasSubstr("needs a newer release"));
  ++registry.format_version;
  EXPECT_ERROR("has format version 2, but this release of opwright reads up to 1",
               Catalog{registry});
}

}  // namespace
