/* The earlier path of <opwright/abi.h>. */
#include <opwright/abi.h> /* IWYU pragma: export */
