add_pytest(releases .)

# The tests compile these themselves. This target is for clang-tidy and editors.
add_library(release_sources OBJECT EXCLUDE_FROM_ALL aten_ops.cpp caller.cpp kernels.cpp)
target_link_libraries(release_sources PRIVATE opwright::torch)
target_compile_definitions(release_sources PRIVATE RELEASE=today)
