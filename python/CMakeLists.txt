# Builds the extension module, and assembles an importable package in <build>/python/opwright.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/opwright)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS native/module.cpp)
target_link_libraries(_native PRIVATE opwright::opwright ${CMAKE_DL_LIBS})
target_compile_options(_native PRIVATE $<$<CONFIG:Release>:-O2>)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
add_custom_target(python_package ALL DEPENDS _native)
if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION .)
endif()

# Links give the package the layout of the wheel, and follow edits with no rebuild.
function(link_into_package target name)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC)
endfunction()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/opwright
     opwright/*.py opwright/*.pyi opwright/py.typed)
foreach(name IN LISTS files)
  link_into_package(${CMAKE_CURRENT_SOURCE_DIR}/opwright/${name} ${name})
endforeach()
link_into_package(${PROJECT_SOURCE_DIR}/include include)
file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/*)
foreach(path IN LISTS files ITEMS ${PROJECT_BINARY_DIR}/opwright-config.cmake
                                  ${PROJECT_BINARY_DIR}/opwright-config-version.cmake)
  cmake_path(GET path FILENAME name)
  link_into_package(${path} share/cmake/opwright/${name})
endforeach()

include(${CMAKE_CURRENT_SOURCE_DIR}/onnx_bridge.cmake)
