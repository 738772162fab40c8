// Names, types and defaults, from the text and the types of a parameter list.
#include <array>
#include <cmath>
#include <cstdint>
#include <iomanip>  // Its std::quoted once hid ours.
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "stand_in_host.hpp"
#include "support.hpp"
#include "thread_host.hpp"

namespace {

enum class Mode : uint8_t { sum, mean };

/// Its own default is not what an empty optional converts to.
struct Limit {
  int64_t value = 7;
};

}  // namespace

template <>
struct opwright::Convert<Mode> {
  using As = std::string;
  static Mode from(const std::string& name) {
    if (name != "sum" && name != "mean") throw std::invalid_argument("no mode is called " + name);
    return name == "sum" ? Mode::sum : Mode::mean;
  }
  static std::string to(Mode mode) { return mode == Mode::sum ? "sum" : "mean"; }
};

template <>
struct opwright::Convert<Limit> {
  using As = std::optional<int64_t>;
};

namespace {

using namespace ow::detail;
using std::optional, std::string, std::vector;
using Pair = std::array<int, 2>;

/// As in "x, _, y=1".
string parameters(std::string_view text) {
  std::array<ParameterText, 8> found{};
  const size_t count = read_parameter_list(text, found.data(), found.size());
  string list;
  for (size_t i = 0; i < count; ++i) {
    const auto& [name, value] = found[i];
    append_item(list, {name.empty() ? "_" : name, value.empty() ? "" : "=", value});
  }
  return list;
}

TEST(SignatureText, FindsNamesAndDefaults) {
  const vector<std::array<const char*, 2>> cases{
      {"()", ""},
      {"(void) -> int", ""},
      {"(at::Tensor a, const at::Tensor b, at::Tensor const& c, ::at::Tensor&d)", "a, b, c, d"},
      {"(const at::Tensor&, at::Tensor, const Alias, Alias const, std::optional<int>)",
       "_, _, _, _, _"},
      {"(unsigned, long long, unsigned char, long double, unsigned u, short int s)",
       "_, _, _, _, u, s"},
      {"(struct Mode, enum Mode m, typename T::type, decltype(a, b) d)", "_, m, _, d"},
      {"(c10::optional<std::vector<std::array<int, 2>>> a, Box<(1 > 0), 1 << 2> b)", "a, b"},
      {"([[maybe_unused]] int a, int b [[maybe_unused]], int c __attribute__((unused)))",
       "a, b, c"},
      {"(const Tensor& __restrict__ a, const Tensor& __restrict__)", "a, _"},
      {R"-((In<T, "a, b>"> x, Out<T, ")"> y))-", "x, y"},
      {"(int a = f<1, 2>(3, 4), int = 5) -> std::tuple<A, B>", "a=f<1, 2>(3, 4), _=5"},
      {"(bool a = x < y, bool b = x > y, bool c = x == y)", "a=x < y, b=x > y, c=x == y"},
      {"(Ints a = {1, 2}, char b = ',', int c = 1'000)", "a={1, 2}, b=',', c=1'000"},
      {R"-((S a = "\", int b = ", S c = R"x()", int d = )x"))-",
       R"-(a="\", int b = ", c=R"x()", int d = )x")-"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(parameters(text), expected) << text;
}

/// The value that a kernel receives for a default, if it can be read.
template <class T>
optional<T> received(std::string_view text) {
  if (!is_readable_default(text, Type<T>::code)) return std::nullopt;
  const optional<Value> value = read_default(text, Type<T>::code);
  if (!value) return std::nullopt;
  ValueStore store;
  return optional<T>(std::in_place, from_value<T>(store.from(*value)));
}

template <class T>
void expect_read(const char* text, const T& compiled) {
  const optional<T> value = received<T>(text);
  EXPECT_TRUE(value.has_value() && *value == compiled) << text;
}

#define TEXT_OF(...) OPWRIGHT_DETAIL_TEXT(__VA_ARGS__)

// The same tokens go to the reader and to the compiler.
#define EXPECT_READ(T, ...) \
  expect_read<T>(TEXT_OF(__VA_ARGS__), [](T value = __VA_ARGS__) { return value; }())

// NOLINTBEGIN(bugprone-narrowing-conversions, performance-unnecessary-value-param)
TEST(Defaults, IntegersAreTheCompilers) {
  EXPECT_READ(int, 010);
  EXPECT_READ(int, -0x1F);
  EXPECT_READ(int, 0b1'01);
  EXPECT_READ(int, (-(1'000)));
  EXPECT_READ(int, +3U);
  EXPECT_READ(int, {});
  EXPECT_READ(int8_t, -128);
  EXPECT_READ(int64_t, 0xFFFFFFFF);
  EXPECT_READ(int64_t, -2147483648);
  EXPECT_READ(int64_t, INT64_MAX);
  EXPECT_READ(uint64_t, 5ULL);
  EXPECT_READ(bool, true);
  EXPECT_READ(bool, 0);
}

TEST(Defaults, RealsAreTheCompilers) {
  EXPECT_READ(double, 0.1);
  EXPECT_READ(double, 0.1F);
  EXPECT_READ(double, 010);
  EXPECT_READ(double, 010.5);
  EXPECT_READ(double, -.5e+1);
  EXPECT_READ(double, 1'0.);
  EXPECT_READ(double, 0x1.8p-3);
  EXPECT_READ(double, 4.9406564584124654e-324);
  EXPECT_READ(double, -INFINITY);
  EXPECT_READ(float, 1e-5);
  EXPECT_READ(float, 1e-5F);
  // These lie just above the middle of two floats, so rounding twice gives another value.
  EXPECT_READ(float, 1.00000005960464477539062500001);
  EXPECT_READ(float, 1.00000005960464477539062500001F);
  EXPECT_TRUE(std::isnan(received<double>(TEXT_OF(NAN)).value()));
  EXPECT_TRUE(std::signbit(received<double>("-0.0").value()));
  EXPECT_FALSE(std::signbit(received<double>("-0").value()));
}

TEST(Defaults, InfinitiesAndNaNsOfEveryCLibraryAreRead) {
  EXPECT_READ(double, HUGE_VAL);
  EXPECT_READ(float, -HUGE_VALF);
  EXPECT_READ(long double, +HUGE_VALL);
  EXPECT_READ(vector<double>, {-HUGE_VAL, 0.0F, 1e+300, (INFINITY)});
  // Apple's, musl's, and then Microsoft's.
  for (const string text :
       {"__builtin_huge_valf()", "__builtin_huge_val()", "((double)__builtin_inff())",
        "((float)(1e+300 * 1e+300))", "((float)(1e+300))", "((double)((float)(1e+300 * 1e+300)))",
        "((long double)((float)(1e+300 * 1e+300)))"}) {
    EXPECT_EQ(received<double>(text), HUGE_VAL) << text;
    EXPECT_EQ(received<float>("-" + text), -HUGE_VALF) << text;
    EXPECT_EQ(received<int64_t>(text), std::nullopt) << text;
  }
  for (const char* text :
       {R"(__builtin_nanf("0x7fc00000"))", "((float)(((float)(1e+300 * 1e+300)) * 0.0F))",
        "(-(float)(((float)(1e+300 * 1e+300)) * 0.0F))"}) {
    EXPECT_TRUE(std::isnan(received<double>(text).value_or(0))) << text;
  }
  for (const char* text :
       {"((double)(1e+300))", "(1e+300 * 0.0F)", "((int)__builtin_inff())",
        "((long)__builtin_inff())", "__builtin_inff() * 0.0F", "--__builtin_inf()",
        R"(-__builtin_nanf(""))", R"(__builtin_nanf("1"))"}) {
    EXPECT_EQ(received<double>(text), std::nullopt) << text;
  }
}

TEST(Defaults, StringsListsAndOptionalsAreTheCompilers) {
  EXPECT_READ(string, "");
  EXPECT_READ(string, {});
  EXPECT_READ(string,
              "a, \"b\"\n\t\\"
              "c)");
  EXPECT_READ(string, "größe");
  EXPECT_READ(vector<int>, {});
  EXPECT_READ(vector<int>, {3});
  EXPECT_READ(vector<double>, {1, 2.5});
  EXPECT_READ(vector<string>, {"a", "b"});
  EXPECT_READ(vector<optional<int>>, {std::nullopt, 1});
  EXPECT_READ(vector<Pair>, {});
  EXPECT_READ(vector<Mode>, {});
  EXPECT_READ(Pair, {1, 2});
  EXPECT_READ(optional<int>, {});
  EXPECT_READ(optional<int>, 0);
  EXPECT_READ(optional<vector<int>>, {});
  EXPECT_READ(optional<Mode>, std::nullopt);
}
// NOLINTEND(bugprone-narrowing-conversions, performance-unnecessary-value-param)

void expect_refused(TypeCode type, std::initializer_list<const char*> texts) {
  for (const char* text : texts) EXPECT_FALSE(read_default(text, type).has_value()) << text;
}

TEST(Defaults, WhateverIsInDoubtIsRefused) {
  expect_refused(Type<int64_t>::code, {"kSize", "1 + 1", "1 << 4", "- -1", "-(-1)", "~0", "-1u",
                                       "-0x80000000", "1.5", "1e3", "'a'", "true", "3_km", "{1}",
                                       "int(3)", "(int)3", "9223372036854775808", "std::nullopt"});
  expect_refused(Type<int8_t>::code, {"128", "-129"});
  expect_refused(Type<unsigned>::code, {"-1", "4294967296"});
  expect_refused(Type<bool>::code, {"2", "!true", "\"no\"", "nullptr", "0.5"});
  expect_refused(Type<double>::code, {"1 / 3", "1.0 / 3", "1e999", "1.0f16", "9007199254740993"});
  expect_refused(Type<long double>::code, {"0.1L"});
  expect_refused(Type<float>::code, {"1e39"});
  expect_refused(Type<string>::code, {R"("a\0b")", R"("\x41")", "u8\"a\"", "\"a\"s", "'a'",
                                      "R\"(a)\"", "\"ab\" + 1", "{\"ab\", 1}"});
  expect_refused(Type<vector<int>>::code,
                 {"std::vector<int>(2, 1)", "{{1, 2}}", "1", "[] { return v; }()"});
  expect_refused(Type<vector<string>>::code, {R"({{"a", "b"}})"});
  expect_refused(Type<Pair>::code, {"{}", "{1}"});
  expect_refused(Type<optional<int>>::code, {"nullopt", "{1}", "{{}}"});
  expect_refused(Type<Mode>::code, {"{}", "\"sum\"", "Mode::sum"});
  expect_refused(Type<Limit>::code, {"{}", "std::nullopt", "3"});
  expect_refused({OPWRIGHT_KIND_SCALAR}, {"+true", "+(true)", "-true", "{}"});
  expect_refused({OPWRIGHT_KIND_DTYPE}, {"kFloat", "my::kFloat", "at::kStrided", "{}", "6"});
  expect_refused({OPWRIGHT_KIND_TENSOR}, {"{}", "0"});
}

string in_schema(TypeCode type, const char* text) {
  return value_text(read_default(text, type).value(), type);
}

TEST(Defaults, AreSpelledAsPythonSpellsThem) {
  EXPECT_EQ(in_schema(Type<vector<double>>::code, "{1, 0.0001, 1e-5, 1e15, 1e16, 0.1f}"),
            "[1.0, 0.0001, 1e-05, 1000000000000000.0, 1e+16, 0.10000000149011612]");
  EXPECT_EQ(in_schema(Type<float>::code, "0.1f"), "0.1");
  EXPECT_EQ(in_schema(Type<string>::code, R"("a\"b")"), R"("a\"b")");
  EXPECT_EQ(in_schema({OPWRIGHT_KIND_SCALAR}, "(true)"), "True");
  EXPECT_EQ(in_schema({OPWRIGHT_KIND_DTYPE}, "torch::kInt64"), "int64");
  EXPECT_EQ(in_schema({OPWRIGHT_KIND_DTYPE}, "at::ScalarType::Half"), "float16");
  EXPECT_EQ(in_schema({OPWRIGHT_KIND_DEVICE}, "at::kCUDA"), "\"cuda\"");
}

TEST(Defaults, RandomValuesSurviveArg) {
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto check = [](const auto& value) {
    expect_read<std::remove_cvref_t<decltype(value)>>((arg("x") = value).default_text.c_str(),
                                                      value);
  };
  for (int round = 0; round < 2000; ++round) {
    const uint64_t bits = random();
    const auto wide = std::bit_cast<double>(bits);
    const auto slim = std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (!std::isnan(wide)) check(wide);
    if (!std::isnan(slim)) check(slim);
    check(static_cast<int64_t>(bits >> (bits % 64)));
    check(string(2, static_cast<char>(bits % 255 + 1)));
  }
  check(INT64_MIN);
  check(-std::numeric_limits<double>::infinity());
  check(vector<vector<optional<int>>>{{1, std::nullopt}, {}});
}

using Alias = vector<int16_t>;
#define SIXTEEN 16

// NOLINTBEGIN(misc-unused-parameters, performance-unnecessary-value-param)
#pragma GCC diagnostic ignored "-Wunused-parameter"
OPWRIGHT_KERNEL(spellings,
                (const In<T, "n">& x,  // A comment, with = and ).
                 const optional<In<T, "n">> bias, InOut<T, "n">&& state,
                 optional<InOut<T, "n">> const& extra, Out<T, "n"> out, int, const float f,
                 const Alias& a,
                 /* int skipped, */ optional<vector<vector<int>>> nested, std::string_view s,
                 Pair p, vector<bool> flags, optional<const uint8_t> o = SIXTEEN)) {
  const auto all = {double(f),
                    double(a.at(1)),
                    double(nested->at(1).at(0)),
                    double(s.size()),
                    double(p[1]),
                    double(flags.at(1)),
                    double(*o),
                    double(bias.has_value() + extra.has_value())};
  std::copy(all.begin(), all.end(), out.data());
  state[0] = 5;
}

TEST(Types, EverySpellingReachesTheKernel) {
  DEFINE(m.def(spellings).dtypes<float>());
  EXPECT_EQ(
      schema("spellings"),
      "(Tensor x, Tensor? bias, Tensor(a2!) state, Tensor(a3!)? extra, SymInt _4, float f, "
      "SymInt[] a, SymInt[][]? nested, str s, SymInt[] p, bool[] flags, SymInt? o=16) -> Tensor");
  const Array x = Array::of({8});
  const Array in = Array::of({8});
  const vector<Given> given{in,          in,         x,        "std::nullopt", "0", "0.5", "[1, 2]",
                            "[[], [3]]", "\"four\"", "[0, 5]", "[false, true]"};
  EXPECT_THAT(call(op_named("spellings"), given)[0].values(),
              ElementsAre(0.5, 2, 3, 4, 5, 1, 16, 1));
  EXPECT_EQ(x.values()[0], 5);

  const auto with = [&](size_t index, const char* text) {
    vector<Given> changed = given;
    changed[index] = text;
    call(op_named("spellings"), changed);
  };
  EXPECT_ERROR("_4: expected an integer from -2147483648 to 2147483647, got 2147483648",
               with(4, "2147483648"));
  EXPECT_ERROR("f: expected a number in the range of float32, got 1e+39", with(5, "1e39"));
  EXPECT_ERROR("a: expected an integer from -32768 to 32767, got 40000", with(6, "[1, 40000]"));
  EXPECT_ERROR("p: expected a list of 2, got 3", with(9, "[1, 2, 3]"));
}

TEST(Types, NarrowingChecksBothEnds) {
  EXPECT_EQ(narrow<uint32_t>(int64_t{UINT32_MAX}), UINT32_MAX);
  EXPECT_EQ(narrow<int64_t>(INT64_MIN), INT64_MIN);
  EXPECT_ERROR("from 0 to 9223372036854775807, got -1", narrow<uint64_t>(int64_t{-1}));
  EXPECT_ERROR("from -128 to 127, got -129", narrow<int8_t>(int64_t{-129}));
  EXPECT_TRUE(std::isinf(narrow<float>(HUGE_VAL)));
}

TEST(Types, ResultsMixKinds) {
  using Mixed = std::tuple<Tensor, optional<Tensor>, vector<Tensor>, int, string>;
  DEFINE(m.def<kFunction<Mixed(vector<optional<Tensor>>)>>("mixed"));
  EXPECT_EQ(schema("mixed"), "(Tensor?[] _0) -> (Tensor, Tensor?, Tensor[], SymInt, str)");
}

OPWRIGHT_KERNEL(reduce, (Out<int64_t, "2"> out, Mode mode = Mode::sum, vector<Mode> more = {})) {
  out[0] = static_cast<int64_t>(mode);
  out[1] = std::count(more.begin(), more.end(), Mode::mean);
}

TEST(Convert, CarriesAUsersType) {
  DEFINE(m.def(reduce, arg("mode") = Mode::mean));
  EXPECT_EQ(schema("reduce"), "(str mode=\"mean\", str[] more=[]) -> Tensor");
  const Op& op = op_named("reduce");
  EXPECT_THAT(call(op, {})[0].values<int64_t>(), ElementsAre(1, 0));
  EXPECT_THAT(call(op, {"\"sum\"", R"(["mean", "mean"])"})[0].values<int64_t>(), ElementsAre(0, 2));
  EXPECT_ERROR("mode: no mode is called max", call(op, {"\"max\""}));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EIGHT(F, p) F(p##0), F(p##1), F(p##2), F(p##3), F(p##4), F(p##5), F(p##6), F(p##7)
#define FORTY(F, p) EIGHT(F, p##0), EIGHT(F, p##1), EIGHT(F, p##2), EIGHT(F, p##3), EIGHT(F, p##4)
#define DECLARE(name) const int64_t& name = 1'000
#define USE(name) name
// NOLINTEND(bugprone-macro-parentheses)

OPWRIGHT_KERNEL(widest, (Out<int64_t, "2"> out, DECLARE(p), DECLARE(q), DECLARE(r), DECLARE(s),
                         DECLARE(t), DECLARE(u), FORTY(DECLARE, a), FORTY(DECLARE, b),
                         FORTY(DECLARE, c), int last = 3)) {
  out[0] = last;
  out[1] = 0;
  for (const int64_t term : {p, q, r, s, t, u, FORTY(USE, a), FORTY(USE, b), FORTY(USE, c)})
    out[1] += term;
}
// NOLINTEND(misc-unused-parameters, performance-unnecessary-value-param)

TEST(Limits, AKernelHas128Parameters) {
  DEFINE(m.def(widest));
  ASSERT_EQ(op_named("widest").signature->param_count, kMaxParameters);
  EXPECT_THAT(schema("widest"), HasSubstr("SymInt c47=1000, SymInt last=3)"));
  EXPECT_THAT(call(op_named("widest"), {"1"})[0].values<int64_t>(), ElementsAre(3, 125'001));
}

}  // namespace
