# What the benchmarks need besides the examples. Each .cmake file here adds to this target.
add_custom_target(benchmarks)

file(GLOB parts CONFIGURE_DEPENDS *.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
