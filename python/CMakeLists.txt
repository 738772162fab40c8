# Builds the extension module, and assembles an importable package in <build>/python/opwright.
if(NOT SKBUILD AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.26)
  set(SKBUILD_SABI_COMPONENT Development.SABIModule)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/opwright)

# From Python 3.12, one build serves every later version.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS native/module.cpp)
target_link_libraries(_native PRIVATE opwright::opwright ${CMAKE_DL_LIBS})
target_compile_options(_native PRIVATE $<$<CONFIG:Release>:-O2>)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
add_custom_target(python_package ALL DEPENDS _native)

# The package ships its hosts built, so a built library needs no compiler.
foreach(host onnx_bridge xla_host)
  add_library(${host} MODULE ${host}.cpp)
  target_link_libraries(${host} PRIVATE opwright::opwright ${CMAKE_DL_LIBS})
  target_compile_options(${host} PRIVATE $<$<CONFIG:Release>:-O2> $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  set_target_properties(${host} PROPERTIES PREFIX lib CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)
  add_dependencies(python_package ${host})
endforeach()
if(SKBUILD)
  install(TARGETS _native onnx_bridge xla_host LIBRARY DESTINATION .)
endif()

# Links give the package the layout of the wheel, and follow edits with no rebuild.
function(link_into_package target name)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC COPY_ON_ERROR)
endfunction()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/opwright
     opwright/*.py opwright/*.pyi opwright/py.typed)
list(FILTER files EXCLUDE REGEX ^template/)
foreach(name IN LISTS files)
  link_into_package(${CMAKE_CURRENT_SOURCE_DIR}/opwright/${name} ${name})
endforeach()
link_into_package(${PROJECT_SOURCE_DIR}/include include)
link_into_package(${CMAKE_CURRENT_SOURCE_DIR}/opwright/template template)
file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/*)
foreach(path IN LISTS files ITEMS ${PROJECT_BINARY_DIR}/opwright-config.cmake
                                  ${PROJECT_BINARY_DIR}/opwright-config-version.cmake)
  cmake_path(GET path FILENAME name)
  link_into_package(${path} share/cmake/opwright/${name})
endforeach()
