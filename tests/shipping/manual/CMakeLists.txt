opwright_add_library(manual_ops SOURCES porting.cpp HOSTS torch)
add_pytest(manual .)
