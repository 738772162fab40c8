# Runs a command in the development environment.
use_environment
"$@"
