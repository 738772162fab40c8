opwright_add_library(plain_examples SOURCES plain_examples.cpp HOSTS torch)
target_include_directories(plain_examples PRIVATE ${PROJECT_SOURCE_DIR}/examples)

add_pytest(tuned)
