/* The C interface between a compiled library and the hosts that run it.
 *
 * A library hands over its declarations as they were written. The host checks them, so a library
 * holds next to no code but its kernels.
 *
 * Compatibility: a struct that starts with `size` may gain fields at its end, and an enum may gain
 * values. Nothing is ever removed, moved or renumbered. A host reads every format up to its own
 * and refuses a newer one. No exception crosses this interface, and all that a library hands over
 * stays valid until the process ends. */
#ifndef OPWRIGHT_ABI_H
#define OPWRIGHT_ABI_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define OPWRIGHT_ENUM_BASE : uint32_t
extern "C" {
#else
#define OPWRIGHT_ENUM_BASE
#endif

#define OPWRIGHT_FORMAT_VERSION 1

/** The one exported symbol, of type `const opwright_registry* (void)`. */
#define OPWRIGHT_REGISTRY_SYMBOL "opwright_registry_v1"

/** Whether `*pointer`, a struct of `type` that starts with `size`, is recent enough for `field`. */
#define OPWRIGHT_HAS_FIELD(pointer, type, field) ((pointer)->size > offsetof(type, field))

/** UTF-8 text, not terminated. */
typedef struct opwright_text {
  const char* data;
  size_t size;
} opwright_text;

/** The element type of a tensor, or the width of a number. */
typedef enum opwright_dtype OPWRIGHT_ENUM_BASE {
  OPWRIGHT_NO_DTYPE = 0,
  OPWRIGHT_BOOL = 1,
  OPWRIGHT_INT8 = 2,
  OPWRIGHT_INT16 = 3,
  OPWRIGHT_INT32 = 4,
  OPWRIGHT_INT64 = 5,
  OPWRIGHT_UINT8 = 6,
  OPWRIGHT_UINT16 = 7,
  OPWRIGHT_UINT32 = 8,
  OPWRIGHT_UINT64 = 9,
  OPWRIGHT_FLOAT16 = 10,
  OPWRIGHT_BFLOAT16 = 11,
  OPWRIGHT_FLOAT32 = 12,
  OPWRIGHT_FLOAT64 = 13,
  OPWRIGHT_FLOAT8_E4M3FN = 14,
  OPWRIGHT_FLOAT8_E5M2 = 15,
  OPWRIGHT_COMPLEX64 = 16,
  OPWRIGHT_COMPLEX128 = 17
} opwright_dtype;

/** What a parameter holds. Portable kernels use the first five. */
typedef enum opwright_kind OPWRIGHT_ENUM_BASE {
  OPWRIGHT_KIND_TENSOR = 0,
  OPWRIGHT_KIND_INTEGER = 1,
  OPWRIGHT_KIND_REAL = 2,
  OPWRIGHT_KIND_BOOLEAN = 3,
  OPWRIGHT_KIND_STRING = 4,
  OPWRIGHT_KIND_SCALAR = 5,
  OPWRIGHT_KIND_DTYPE = 6,
  OPWRIGHT_KIND_DEVICE = 7,
  OPWRIGHT_KIND_LAYOUT = 8,
  OPWRIGHT_KIND_MEMORY_FORMAT = 9,
  OPWRIGHT_KIND_GENERATOR = 10,
  OPWRIGHT_KIND_OBJECT = 11,   /**< Another type of a framework, named by a TYPE_NAME option. */
  OPWRIGHT_KIND_CONTAINER = 12 /**< Likewise, with tensors inside. */
} opwright_kind;

/** Layers around a kind: two bits each, the outermost in the lowest bits. */
typedef enum opwright_wrapper OPWRIGHT_ENUM_BASE {
  OPWRIGHT_OPTIONAL = 1,
  OPWRIGHT_LIST = 2
} opwright_wrapper;

/** The bits of `opwright_param::flags`. */
typedef enum opwright_param_flag OPWRIGHT_ENUM_BASE {
  OPWRIGHT_PARAM_RESULT = 1,          /**< Returned to the caller. */
  OPWRIGHT_PARAM_MUTATED = 2,         /**< On a result: it is a mutated argument. */
  OPWRIGHT_PARAM_STRIDED = 4,         /**< The kernel honours strides. */
  OPWRIGHT_PARAM_ZEROED = 8,          /**< The host fills it with zeros first. */
  OPWRIGHT_PARAM_SAVED_ONLY = 16,     /**< Seen by derivatives, not by callers. */
  OPWRIGHT_PARAM_UNREAD_DEFAULT = 32, /**< Has a default that an ARG option must give. */
  OPWRIGHT_PARAM_ELEMENTWISE = 64,    /**< A tensor of a formula: see opwright_value. */
  OPWRIGHT_PARAM_BROADCAST = 128,     /**< The host repeats it to the sizes of its shape text. */
  OPWRIGHT_PARAM_SEED = 256,          /**< Two int32 that the host draws, unless they are given. */
  OPWRIGHT_PARAM_SUMMED = 512         /**< The kernel only adds to it, in any order. */
} opwright_param_flag;

/** One parameter or result. */
typedef struct opwright_param {
  size_t size;
  opwright_text name;         /**< Empty if it has none. */
  opwright_text default_text; /**< A C++ literal, or empty. */
  opwright_text shape;        /**< The shape text of a view. */
  uint32_t kind;              /**< An opwright_kind. */
  uint32_t width;             /**< An opwright_dtype, for integers and reals. */
  uint32_t wrappers;          /**< opwright_wrapper layers. */
  uint32_t flags;             /**< opwright_param_flag bits. */
} opwright_param;

/** The signature of one C++ function. */
typedef struct opwright_signature {
  size_t size;
  uint32_t portable; /**< 0 for a function on a framework's own tensors. */
  uint32_t param_count;
  const opwright_param* params; /**< `params->size` bytes apart. */
  opwright_text name;           /**< The function's name, where a macro saw it. */
  opwright_text text;           /**< Its parameter list, likewise. */
} opwright_signature;

/** The most loops that the kernel of a formula is given. */
#define OPWRIGHT_MOST_LOOPS 16

/** One argument of a kernel call. This struct never grows.
 *
 * The tensors of a formula all have the same `sizes`: those of the call's loops, the innermost
 * first, with a 1 behind the last. A stride of 0 repeats an input, and sums a gradient. Each result
 * is dense in the order of the loops that do not sum it. In a rowwise formula, the first loop is
 * the row, whatever its length and its place in that order. */
typedef struct opwright_value {
  int64_t present; /**< 0 for an optional that is left out. */
  union {
    int64_t integer; /**< Also a boolean. */
    double real;
    const char* characters;
    const struct opwright_value* items;
    void* data;
  };
  int64_t count;          /**< Characters of a string, items of a list or elements of a tensor. */
  const int64_t* sizes;   /**< One per dimension of the shape text, with `...` folded. */
  const int64_t* strides; /**< Likewise, in elements. */
} opwright_value;

/** A piece of a parallel loop. It never throws. */
typedef void (*opwright_task)(void* data, int64_t begin, int64_t end);

/** What the items of an opwright_row_work are. */
typedef enum opwright_row_work_kind OPWRIGHT_ENUM_BASE {
  OPWRIGHT_ROWS = 0,      /**< Rows, each with its whole body. */
  OPWRIGHT_ROW_EACH = 1,  /**< The calls of a row's `each`. */
  OPWRIGHT_ROW_PIECES = 2 /**< The pieces of any other loop of a row, or its `once`. */
} opwright_row_work_kind;

/** Work that a kernel hands to a host which checks the rules of rows. */
typedef struct opwright_row_work {
  size_t size;
  uint32_t kind; /**< An opwright_row_work_kind. */
  int64_t count;
  opwright_task task;
  void* data;
  /** Where the stack stands. A body's variables lie between that of its rows and of its loop. */
  const void* stack;
  const void* result; /**< The one thing among those that a loop may write, or null. */
  size_t result_bytes;
  int32_t* has_used_atomics; /**< Becomes 1 when a task uses an atomic. */
} opwright_row_work;

/** What a kernel on the CPU tells a host that watches its loops. */
typedef enum opwright_loop_event OPWRIGHT_ENUM_BASE {
  OPWRIGHT_LOOP_ENDS = 0,
  OPWRIGHT_LOOP_BEGINS = 1,
  OPWRIGHT_LOOP_BEGINS_WITH_OBJECTS = 2, /**< What it captures cannot be copied to a GPU. */
  OPWRIGHT_BODY_BEGINS = 3,              /**< Loops before and after the body are opwright's. */
  OPWRIGHT_BODY_ENDS = 4
} opwright_loop_event;

/** What a host lends to one kernel call. */
typedef struct opwright_host {
  size_t size;
  void* self;
  void* stream; /**< The current stream of a GPU. */
  int64_t device_index;
  int64_t (*thread_count)(void* self);
  /** Covers [0, count) with pieces of about `grain` or more, waits, and returns 0 on success. */
  int (*parallel_for)(void* self, int64_t count, int64_t grain, opwright_task task, void* data);
  /** Device memory, aligned to 64 bytes, valid for this call; null on failure. Thread-safe. */
  void* (*allocate)(void* self, size_t bytes);
  /* Hosts before release 0.2.0 end here: see OPWRIGHT_HAS_FIELD. */
  void* closure; /**< That of the kernel which is called. */
  /** Per parameter: 0 for a result that nobody will read. It still has memory, which the kernel
   * need not fill. */
  const uint8_t* wanted;
  /** Keeps the memory of all the call's tensors until `release` gets what this returns. Both are
   * null in a host that cannot. */
  void* (*hold)(void* self);
  void (*release)(void* held);
  /* Hosts of release 0.2.0 end here. */
  /** Runs all items of `work` on this thread. Null unless the host checks the rules of rows. */
  void (*watch_rows)(void* self, const opwright_row_work* work);
  /** Takes an opwright_loop_event. Null unless the host checks what happens between loops. */
  void (*watch_loop)(void* self, uint32_t event);
} opwright_host;

/** What a kernel returns if it has found a fault in itself, such as an index out of bounds. */
#define OPWRIGHT_KERNEL_FAULT 2

/** Filled by a kernel that fails. */
typedef struct opwright_error {
  size_t size;
  int64_t param; /**< The parameter at fault, or -1. */
  char message[1024];
} opwright_error;

/** The bits that `opwright_kernel::traits` returns. */
typedef enum opwright_kernel_trait OPWRIGHT_ENUM_BASE {
  OPWRIGHT_KERNEL_UNORDERED = 1,    /**< Its results may depend on the order of threads. */
  OPWRIGHT_KERNEL_EVERY_DEVICE = 2, /**< Its source is also that of a GPU's kernel. */
  OPWRIGHT_KERNEL_IN_GPU_FILE = 4   /**< Its source is a file that compilers for GPUs read. */
} opwright_kernel_trait;

/** A portable kernel, compiled for one device and one element type. */
typedef struct opwright_kernel {
  size_t size;
  uint32_t element_type; /**< The opwright_dtype of its first type variable, or none. */
  const uint8_t* dtypes; /**< The opwright_dtype of each parameter that is a view. */
  /** Takes one value per parameter and returns 0 on success. */
  int (*run)(const opwright_value* values, const opwright_host* host, opwright_error* error);
  /* Kernels before release 0.2.0 end here. */
  void* closure; /**< The kernel's own data, which `run` finds in `host->closure`. */
  /* Kernels of release 0.2.0 end here. */
  uint32_t (*traits)(void); /**< Null for a kernel that has none. */
} opwright_kernel;

/** One builder call. The comments say what the fields of `opwright_option` hold. */
typedef enum opwright_option_kind OPWRIGHT_ENUM_BASE {
  OPWRIGHT_OPTION_BODY = 0,                /**< key: device; signature; data: the kernel. */
  OPWRIGHT_OPTION_KERNEL = 1,              /**< Likewise, and it replaces the body. */
  OPWRIGHT_OPTION_ARG = 2,                 /**< key: name; value: default. */
  OPWRIGHT_OPTION_KEYWORD_ONLY = 3,        /**< Stands between ARG options. */
  OPWRIGHT_OPTION_NAME = 4,                /**< key */
  OPWRIGHT_OPTION_OVERLOAD = 5,            /**< key */
  OPWRIGHT_OPTION_DOC = 6,                 /**< key */
  OPWRIGHT_OPTION_TAG = 7,                 /**< key: the name or number of a PyTorch tag. */
  OPWRIGHT_OPTION_RETURNS = 8,             /**< key: the name of the next result. */
  OPWRIGHT_OPTION_MUTATES = 9,             /**< key: argument. */
  OPWRIGHT_OPTION_READS = 10,              /**< key: argument. */
  OPWRIGHT_OPTION_STRIDED = 11,            /**< key: argument, or empty for all. */
  OPWRIGHT_OPTION_SIDE_EFFECTS = 12,       /**< No fields. */
  OPWRIGHT_OPTION_DIMENSION = 13,          /**< key: its name; value: a postfix formula. */
  OPWRIGHT_OPTION_TRIM = 14,               /**< key: result; value: the result that counts. */
  OPWRIGHT_OPTION_BACKWARD = 15,           /**< key: op; value: its "file:line", or empty. */
  OPWRIGHT_OPTION_JVP = 16,                /**< Likewise. */
  OPWRIGHT_OPTION_VMAP = 17,               /**< Likewise. */
  OPWRIGHT_OPTION_NON_DIFFERENTIABLE = 18, /**< key: argument or result. */
  OPWRIGHT_OPTION_SAVED_ONLY = 19,         /**< key: result. */
  OPWRIGHT_OPTION_AUTOCAST = 20,           /**< key: policy. */
  OPWRIGHT_OPTION_ANY_DEVICE = 21,         /**< No fields. */
  OPWRIGHT_OPTION_COMPOSITE = 22,          /**< No fields. */
  OPWRIGHT_OPTION_FAKE_LIKE = 23,          /**< key: argument; value: dtype, or empty. */
  OPWRIGHT_OPTION_SCHEMA = 24,             /**< key: the schema. */
  OPWRIGHT_OPTION_CPU_FALLBACK = 25,       /**< No fields. */
  OPWRIGHT_OPTION_METAL = 26,              /**< key: entry name; value: source. */
  OPWRIGHT_OPTION_ELEMENTWISE = 27,        /**< key: "formula", or "backward" or "jvp" of one. */
  OPWRIGHT_OPTION_DERIVED_BACKWARD = 28,   /**< Like BACKWARD, which replaces it. */
  OPWRIGHT_OPTION_DERIVED_JVP = 29,        /**< Likewise. */
  OPWRIGHT_OPTION_CONDITION = 30,          /**< key: message; value: postfix formula, == or >=. */
  OPWRIGHT_OPTION_OUT_DTYPE = 31,          /**< key: the position of the result that it sets. */
  /* 32 is taken. Hosts pass over it. */
  OPWRIGHT_OPTION_RUNS_ON = 33,       /**< key: a device that the body is the kernel for. */
  OPWRIGHT_OPTION_AS_IS = 34,         /**< No fields. */
  OPWRIGHT_OPTION_ON_CPU = 35,        /**< key: argument. */
  OPWRIGHT_OPTION_BIND_BACKWARD = 36, /**< key: a parameter of the rule; value: its meaning. */
  OPWRIGHT_OPTION_BIND_JVP = 37,      /**< Likewise. */
  OPWRIGHT_OPTION_CAST_BACK = 38,     /**< No fields. */
  OPWRIGHT_OPTION_PYTHON_MODULE = 39, /**< key: the module with its fake; value: advice. */
  OPWRIGHT_OPTION_TYPE_NAME = 40,     /**< key: a parameter's position; value: its type. */
  OPWRIGHT_OPTION_DEBUG = 41,         /**< No fields. The host watches what kernels write. */
  OPWRIGHT_OPTION_HIP = 42,           /**< No fields. Its CUDA kernels are for AMD's GPUs. */
  OPWRIGHT_OPTION_ROWWISE = 43,       /**< No fields. The formula reduces its last dimension. */
  OPWRIGHT_OPTION_DISCRETE = 44 /**< key: the position of a tensor that derivatives pass over. */
} opwright_option_kind;

/** See opwright_option_kind. */
typedef struct opwright_option {
  size_t size;
  const struct opwright_option* next;
  uint32_t kind;
  opwright_text key;
  opwright_text value;
  const opwright_signature* signature;
  const void* data;
  void (*function)(void); /**< Meaningful only inside the library that declared it. */
} opwright_option;

/** How a declaration came about. */
typedef enum opwright_declaration_kind OPWRIGHT_ENUM_BASE {
  OPWRIGHT_DEFINITION = 0, /**< `m.def`. */
  OPWRIGHT_IMPLIED = 1,    /**< Named by `.backward` and the like; a definition takes its place. */
  OPWRIGHT_EXTENSION = 2,  /**< `m.impl`. */
  OPWRIGHT_FAILURE = 3     /**< A library block failed; `name` is the message. */
} opwright_declaration_kind;

/** One statement of a library block. */
typedef struct opwright_declaration {
  size_t size;
  const struct opwright_declaration* next;
  uint32_t kind; /**< An opwright_declaration_kind. */
  uint32_t line;
  opwright_text file;
  opwright_text space; /**< The namespace. */
  opwright_text name;
  const opwright_signature* signature; /**< Null for an extension. */
  const opwright_option* options;
} opwright_declaration;

/** All that a library declares. */
typedef struct opwright_registry {
  size_t size;
  uint32_t format_version;
  const opwright_declaration* declarations;
} opwright_registry;

#ifdef __cplusplus
}
#endif
#undef OPWRIGHT_ENUM_BASE
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
