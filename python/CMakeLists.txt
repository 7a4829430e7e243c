# The extension module. The build folder's python/ is an importable package, whose sources are links to these.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
tenon_require(Python_FOUND "Python 3.11 or later, with its headers and NumPy")
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tenon)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/core/exports.map)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(_core PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE tenon_cli tenon_generate Python::NumPy)
target_link_options(_core PRIVATE LINKER:--version-script=${exports},--exclude-libs=ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})

set(notices ${CMAKE_CURRENT_BINARY_DIR}/licenses)
file(REMOVE_RECURSE ${notices})
file(COPY ${TENON_NOTICES}/ DESTINATION ${notices})
tenon_python_notices(${notices})
# The inner folder comes first, so that uninstalling finds the outer one empty.
install(DIRECTORY ${notices}/ DESTINATION tenon/licenses COMPONENT python)
install(TARGETS _core LIBRARY DESTINATION tenon COMPONENT python)

file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tenon
     tenon/*.py tenon/*.pyi tenon/py.typed tenon/generation tenon/onnxruntime tenon/torch)
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tenon/${file} ${package}/${file} SYMBOLIC)
endforeach()

# PyTorch finds a back end among the entry points of distributions. This one has another name, so that pip does not take
# Tenon for installed.
set(distribution ${CMAKE_CURRENT_BINARY_DIR}/tenon_development-0.dist-info)
file(WRITE ${distribution}/METADATA "Metadata-Version: 2.1\nName: tenon-development\nVersion: 0\n")
file(WRITE ${distribution}/entry_points.txt "[torch_dynamo_backends]\ntenon = tenon.torch:backend\n")
