/* Format 1 of the C interface, as first released. NEVER CHANGE THIS FILE: it stands for the
 * libraries that users have already built. */
#ifndef FORMAT1_ABI_H
#define FORMAT1_ABI_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

enum { V1_NO_DTYPE = 0, V1_INT64 = 5, V1_FLOAT32 = 12, V1_FLOAT64 = 13 };
enum { V1_TENSOR = 0, V1_INTEGER = 1, V1_REAL = 2, V1_BOOLEAN = 3, V1_STRING = 4 };
enum { V1_OPTIONAL = 1, V1_LIST = 2 };
enum { V1_RESULT = 1, V1_MUTATED = 2, V1_STRIDED = 4, V1_ZEROED = 8 };
enum { V1_BODY = 0, V1_DOC = 6, V1_DIMENSION = 13, V1_TRIM = 14, V1_BACKWARD = 15 };
enum { V1_DEFINITION = 0, V1_IMPLIED = 1 };

typedef struct v1_text {
  const char* data;
  size_t size;
} v1_text;

typedef struct v1_param {
  size_t size;
  v1_text name;
  v1_text default_text;
  v1_text shape;
  uint32_t kind;
  uint32_t width;
  uint32_t wrappers;
  uint32_t flags;
} v1_param;

typedef struct v1_signature {
  size_t size;
  uint32_t portable;
  uint32_t param_count;
  const v1_param* params;
  v1_text name;
  v1_text text;
} v1_signature;

typedef struct v1_value {
  int64_t present;
  union {
    int64_t integer;
    double real;
    const char* characters;
    const struct v1_value* items;
    void* data;
  };
  int64_t count;
  const int64_t* sizes;
  const int64_t* strides;
} v1_value;

typedef void (*v1_task)(void* data, int64_t begin, int64_t end);

typedef struct v1_host {
  size_t size;
  void* self;
  void* stream;
  int64_t device_index;
  int64_t (*thread_count)(void* self);
  int (*parallel_for)(void* self, int64_t count, int64_t grain, v1_task task, void* data);
  void* (*allocate)(void* self, size_t bytes);
} v1_host;

typedef struct v1_error {
  size_t size;
  int64_t param;
  char message[1024];
} v1_error;

typedef struct v1_kernel {
  size_t size;
  uint32_t element_type;
  const uint8_t* dtypes;
  int (*run)(const v1_value* values, const v1_host* host, v1_error* error);
} v1_kernel;

typedef struct v1_option {
  size_t size;
  const struct v1_option* next;
  uint32_t kind;
  v1_text key;
  v1_text value;
  const v1_signature* signature;
  const void* data;
  void (*function)(void);
} v1_option;

typedef struct v1_declaration {
  size_t size;
  const struct v1_declaration* next;
  uint32_t kind;
  uint32_t line;
  v1_text file;
  v1_text space;
  v1_text name;
  const v1_signature* signature;
  const v1_option* options;
} v1_declaration;

typedef struct v1_registry {
  size_t size;
  uint32_t format_version;
  const v1_declaration* declarations;
} v1_registry;
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
