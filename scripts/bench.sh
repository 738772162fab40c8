# Runs the benchmarks, or those that are named. Use a quiet machine.
use_environment
build examples benchmarks
python benchmarks/main.py "$@"
