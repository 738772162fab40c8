# Fuzzes each parser, or those named after [seconds]. It needs a clang with libFuzzer.
seconds=${1:-60}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(signature_text defaults shape_text binding)
compiler=${FUZZ_CXX:-clang++}
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: ./dev fuzz [seconds] [signature_text | defaults | shape_text | binding]..." >&2
  exit 2
fi

for target in "${targets[@]}"; do
  folder=build/fuzz/$target
  mkdir -p "$folder/corpus"
  if ! "$compiler" -std=c++20 -O1 -g -Iinclude -D_GLIBCXX_ASSERTIONS -fno-sanitize-recover=all \
    -fsanitize=fuzzer,address,undefined "tests/core/fuzz/$target.cpp" -o "$folder/fuzzer"; then
    echo "Fuzzing needs clang and its runtime (Debian: clang, libclang-rt-dev). FUZZ_CXX chooses it." >&2
    exit 1
  fi
  # A failing input lands among those that the tests replay.
  inputs=tests/core/fuzz/inputs/$target
  time "$folder/fuzzer" -max_total_time="$seconds" -max_len=512 -timeout=10 -print_final_stats=1 \
    -artifact_prefix="$inputs/" "$folder/corpus" "$inputs"
done
