// The C interface may grow, but whatever format 1 has stays where it is.
#include <gmock/gmock.h>

#include <array>
#include <cstddef>

#include <opwright/abi.h>

#include "format1/abi.h"

namespace {

using testing::ElementsAre;

// NOLINTBEGIN(bugprone-sizeof-expression): the sizes of pointers are part of the layout.
#define EXPECT_FROZEN(type, field)                                                          \
  EXPECT_EQ((std::array{offsetof(opwright_##type, field), sizeof(opwright_##type::field)}), \
            (std::array{offsetof(v1_##type, field), sizeof(v1_##type::field)}))

TEST(Layout, FieldsKeepTheirPlacesAndSizes) {
  EXPECT_FROZEN(text, data);
  EXPECT_FROZEN(text, size);
  EXPECT_FROZEN(param, size);
  EXPECT_FROZEN(param, name);
  EXPECT_FROZEN(param, default_text);
  EXPECT_FROZEN(param, shape);
  EXPECT_FROZEN(param, kind);
  EXPECT_FROZEN(param, width);
  EXPECT_FROZEN(param, wrappers);
  EXPECT_FROZEN(param, flags);
  EXPECT_FROZEN(signature, size);
  EXPECT_FROZEN(signature, portable);
  EXPECT_FROZEN(signature, param_count);
  EXPECT_FROZEN(signature, params);
  EXPECT_FROZEN(signature, name);
  EXPECT_FROZEN(signature, text);
  EXPECT_FROZEN(value, present);
  EXPECT_FROZEN(value, integer);
  EXPECT_FROZEN(value, real);
  EXPECT_FROZEN(value, characters);
  EXPECT_FROZEN(value, items);
  EXPECT_FROZEN(value, data);
  EXPECT_FROZEN(value, count);
  EXPECT_FROZEN(value, sizes);
  EXPECT_FROZEN(value, strides);
  EXPECT_FROZEN(host, size);
  EXPECT_FROZEN(host, self);
  EXPECT_FROZEN(host, stream);
  EXPECT_FROZEN(host, device_index);
  EXPECT_FROZEN(host, thread_count);
  EXPECT_FROZEN(host, parallel_for);
  EXPECT_FROZEN(host, allocate);
  EXPECT_FROZEN(error, size);
  EXPECT_FROZEN(error, param);
  EXPECT_FROZEN(error, message);
  EXPECT_FROZEN(kernel, size);
  EXPECT_FROZEN(kernel, element_type);
  EXPECT_FROZEN(kernel, dtypes);
  EXPECT_FROZEN(kernel, run);
  EXPECT_FROZEN(option, size);
  EXPECT_FROZEN(option, next);
  EXPECT_FROZEN(option, kind);
  EXPECT_FROZEN(option, key);
  EXPECT_FROZEN(option, value);
  EXPECT_FROZEN(option, signature);
  EXPECT_FROZEN(option, data);
  EXPECT_FROZEN(option, function);
  EXPECT_FROZEN(declaration, size);
  EXPECT_FROZEN(declaration, next);
  EXPECT_FROZEN(declaration, kind);
  EXPECT_FROZEN(declaration, line);
  EXPECT_FROZEN(declaration, file);
  EXPECT_FROZEN(declaration, space);
  EXPECT_FROZEN(declaration, name);
  EXPECT_FROZEN(declaration, signature);
  EXPECT_FROZEN(declaration, options);
  EXPECT_FROZEN(registry, size);
  EXPECT_FROZEN(registry, format_version);
  EXPECT_FROZEN(registry, declarations);
}
// NOLINTEND(bugprone-sizeof-expression)

TEST(Layout, StructsWithoutASizeNeverGrow) {
  EXPECT_EQ(sizeof(opwright_text), 16);
  EXPECT_EQ(sizeof(opwright_value), 40);
}

TEST(Layout, ConstantsKeepTheirValues) {
  EXPECT_STREQ(OPWRIGHT_REGISTRY_SYMBOL, "opwright_registry_v1");
  EXPECT_THAT(
      (std::array{OPWRIGHT_NO_DTYPE, OPWRIGHT_BOOL, OPWRIGHT_INT8, OPWRIGHT_INT16, OPWRIGHT_INT32,
                  OPWRIGHT_INT64, OPWRIGHT_UINT8, OPWRIGHT_UINT16, OPWRIGHT_UINT32, OPWRIGHT_UINT64,
                  OPWRIGHT_FLOAT16, OPWRIGHT_BFLOAT16, OPWRIGHT_FLOAT32, OPWRIGHT_FLOAT64}),
      ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13));
  EXPECT_THAT((std::array{OPWRIGHT_KIND_TENSOR, OPWRIGHT_KIND_INTEGER, OPWRIGHT_KIND_REAL,
                          OPWRIGHT_KIND_BOOLEAN, OPWRIGHT_KIND_STRING, OPWRIGHT_KIND_SCALAR,
                          OPWRIGHT_KIND_DTYPE, OPWRIGHT_KIND_DEVICE, OPWRIGHT_KIND_LAYOUT,
                          OPWRIGHT_KIND_MEMORY_FORMAT, OPWRIGHT_KIND_GENERATOR}),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
  EXPECT_THAT((std::array{OPWRIGHT_KIND_OBJECT, OPWRIGHT_KIND_CONTAINER}), ElementsAre(11, 12));
  EXPECT_THAT((std::array{OPWRIGHT_OPTIONAL, OPWRIGHT_LIST}), ElementsAre(1, 2));
  EXPECT_THAT(
      (std::array{OPWRIGHT_PARAM_RESULT, OPWRIGHT_PARAM_MUTATED, OPWRIGHT_PARAM_STRIDED,
                  OPWRIGHT_PARAM_ZEROED, OPWRIGHT_PARAM_SAVED_ONLY, OPWRIGHT_PARAM_UNREAD_DEFAULT}),
      ElementsAre(1, 2, 4, 8, 16, 32));
  EXPECT_THAT((std::array{OPWRIGHT_OPTION_BODY,
                          OPWRIGHT_OPTION_KERNEL,
                          OPWRIGHT_OPTION_ARG,
                          OPWRIGHT_OPTION_KEYWORD_ONLY,
                          OPWRIGHT_OPTION_NAME,
                          OPWRIGHT_OPTION_OVERLOAD,
                          OPWRIGHT_OPTION_DOC,
                          OPWRIGHT_OPTION_TAG,
                          OPWRIGHT_OPTION_RETURNS,
                          OPWRIGHT_OPTION_MUTATES,
                          OPWRIGHT_OPTION_READS,
                          OPWRIGHT_OPTION_STRIDED,
                          OPWRIGHT_OPTION_SIDE_EFFECTS,
                          OPWRIGHT_OPTION_DIMENSION,
                          OPWRIGHT_OPTION_TRIM,
                          OPWRIGHT_OPTION_BACKWARD,
                          OPWRIGHT_OPTION_JVP,
                          OPWRIGHT_OPTION_VMAP,
                          OPWRIGHT_OPTION_NON_DIFFERENTIABLE,
                          OPWRIGHT_OPTION_SAVED_ONLY,
                          OPWRIGHT_OPTION_AUTOCAST,
                          OPWRIGHT_OPTION_ANY_DEVICE,
                          OPWRIGHT_OPTION_COMPOSITE,
                          OPWRIGHT_OPTION_FAKE_LIKE,
                          OPWRIGHT_OPTION_SCHEMA,
                          OPWRIGHT_OPTION_CPU_FALLBACK,
                          OPWRIGHT_OPTION_METAL}),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20,
                          21, 22, 23, 24, 25, 26));
  EXPECT_THAT(
      (std::array{OPWRIGHT_DEFINITION, OPWRIGHT_IMPLIED, OPWRIGHT_EXTENSION, OPWRIGHT_FAILURE}),
      ElementsAre(0, 1, 2, 3));
}

}  // namespace
