// The package's XLA host, which serves every library.
#include <opwright/xla.hpp>
