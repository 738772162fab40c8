# Builds everything, or the given targets.
use_environment
build "$@"
