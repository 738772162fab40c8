/* A library in format 1 that uses none of opwright's headers. NEVER CHANGE THIS FILE: every later
 * release must load it as it is. */
#include <stdio.h>

#include "abi.h"

#ifndef FORMAT_VERSION
#define FORMAT_VERSION 1
#endif

#define TEXT(literal) {literal, sizeof(literal) - 1}
#define VIEW(id, text, bits) \
  {sizeof(v1_param), .name = TEXT(id), .shape = TEXT(text), .flags = (bits)}
#define SIGNATURE(list) {sizeof(v1_signature), 1, sizeof(list) / sizeof(v1_param), .params = (list)}
#define OPTION(what, ...) {sizeof(v1_option), .kind = (what), __VA_ARGS__}
#define DECLARATION(how, id, ...)                                                           \
  {sizeof(v1_declaration),   .kind = (how),    .line = __LINE__, .file = TEXT("library.c"), \
   .space = TEXT("format1"), .name = TEXT(id), __VA_ARGS__}

/* scale(x, factor = 2.5) and its backward, which is the same function. */

static void scale_range(void* data, int64_t begin, int64_t end) {
  const v1_value* values = data;
  const float* x = values[0].data;
  float* out = values[1].data;
  for (int64_t i = begin; i < end; ++i) out[i] = (float)values[2].real * x[i];
}

static int scale(const v1_value* values, const v1_host* host, v1_error* error) {
  if (values[2].real == 0) {
    error->param = 2;
    snprintf(error->message, sizeof(error->message), "must not be zero");
    return 1;
  }
  return host->parallel_for(host->self, values[0].count, 2, scale_range, (void*)values);
}

#define FACTOR \
  {sizeof(v1_param), TEXT("factor"), TEXT("2.50"), .kind = V1_REAL, .width = V1_FLOAT64}

static const uint8_t scale_dtypes[] = {V1_FLOAT32, V1_FLOAT32, V1_NO_DTYPE};
static const v1_kernel scale_kernel = {sizeof(v1_kernel), V1_FLOAT32, scale_dtypes, scale};

static const v1_param scale_params[] = {VIEW("x", "...", 0), VIEW("out", "...", V1_RESULT), FACTOR};
static const v1_signature scale_signature = SIGNATURE(scale_params);
static const v1_option scale_options[] = {
    OPTION(V1_BODY, .key = TEXT("CPU"), .signature = &scale_signature, .data = &scale_kernel,
           .next = &scale_options[1]),
    OPTION(V1_BACKWARD, .key = TEXT("scale_backward"), .next = &scale_options[2]),
    OPTION(V1_DOC, .key = TEXT("Multiplies by a factor.")),
};

static const v1_param backward_params[] = {VIEW("grad_out", "...", 0),
                                           VIEW("grad_x", "...", V1_RESULT), FACTOR};
static const v1_signature backward_signature = SIGNATURE(backward_params);
static const v1_option backward_option =
    OPTION(V1_BODY, .key = TEXT("CPU"), .signature = &backward_signature, .data = &scale_kernel);

/* repeat(x, times): each element as often as the list says, twice at most. */

static int repeat(const v1_value* values, const v1_host* host, v1_error* error) {
  const int64_t* x = values[0].data;
  int64_t* out = values[1].data;
  int64_t* count = values[2].data;
  int64_t* copy = host->allocate(host->self, (size_t)values[0].count * sizeof(int64_t));
  if (copy == NULL || host->thread_count(host->self) < 1 || values[3].count != values[0].sizes[0]) {
    error->param = -1;
    snprintf(error->message, sizeof(error->message), "cannot repeat");
    return 1;
  }
  for (int64_t i = 0; i < values[0].count; ++i) {
    copy[i] = x[i * values[0].strides[0]];
    for (int64_t n = 0; n < values[3].items[i].integer && n < 2; ++n) out[(*count)++] = copy[i];
  }
  return 0;
}

static const uint8_t repeat_dtypes[] = {V1_INT64, V1_INT64, V1_INT64, V1_NO_DTYPE};
static const v1_kernel repeat_kernel = {sizeof(v1_kernel), V1_NO_DTYPE, repeat_dtypes, repeat};
static const v1_param repeat_params[] = {
    VIEW("x", "n", V1_STRIDED),
    VIEW("out", "most", V1_RESULT),
    VIEW("count", "", V1_RESULT + V1_ZEROED),
    {sizeof(v1_param), .name = TEXT("times"), .kind = V1_INTEGER, .width = V1_INT64,
     .wrappers = V1_LIST},
};
static const v1_signature repeat_signature = SIGNATURE(repeat_params);
static const v1_option repeat_options[] = {
    OPTION(V1_BODY, .key = TEXT("CPU"), .signature = &repeat_signature, .data = &repeat_kernel,
           .next = &repeat_options[1]),
    OPTION(V1_DIMENSION, .key = TEXT("most"), .value = TEXT("n 2 *"), .next = &repeat_options[2]),
    OPTION(V1_TRIM, .key = TEXT("out"), .value = TEXT("count")),
};

static const v1_declaration declarations[] = {
    DECLARATION(V1_DEFINITION, "scale", .signature = &scale_signature, .options = scale_options,
                .next = &declarations[1]),
    DECLARATION(V1_IMPLIED, "scale_backward", .signature = &backward_signature,
                .options = &backward_option, .next = &declarations[2]),
    DECLARATION(V1_DEFINITION, "repeat", .signature = &repeat_signature, .options = repeat_options),
};

const v1_registry* opwright_registry_v1(void) {
  static const v1_registry registry = {sizeof(v1_registry), FORMAT_VERSION, declarations};
  return &registry;
}
