# Builds and runs the tests. Arguments go to ctest, as in -R core.
use_environment
build
ctest --preset dev "$@"
