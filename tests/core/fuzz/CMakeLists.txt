# ./dev fuzz links these targets with libFuzzer. Here they replay the inputs that are kept.
add_library(fuzz_replay OBJECT replay.cpp)
target_link_libraries(fuzz_replay PUBLIC opwright::opwright sanitize_memory)

foreach(name signature_text defaults shape_text binding)
  add_executable(replay_${name} ${name}.cpp)
  target_link_libraries(replay_${name} PRIVATE fuzz_replay)
  add_test(NAME core_replay_${name} COMMAND replay_${name} ${CMAKE_CURRENT_SOURCE_DIR}/inputs/${name})
endforeach()
