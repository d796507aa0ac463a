# A tool with a lit suite, laid out as an out-of-tree LLVM project is. It needs no LLVM library.
cmake_minimum_required(VERSION 3.20)
project(Fold C)

add_executable(fold fold.c)
set_target_properties(fold PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(FILECHECK FileCheck REQUIRED)
find_program(LLVM_EXTERNAL_LIT NAMES lit llvm-lit REQUIRED)
set(LLVM_LIT_ARGS "-sv" CACHE STRING "Options for lit")

# LLVM's configure_lit_site_cfg and add_lit_testsuite come to this.
configure_file(test/lit.site.cfg.py.in test/lit.site.cfg.py @ONLY)
separate_arguments(lit_args NATIVE_COMMAND "${LLVM_LIT_ARGS}")
add_custom_target(check
  COMMAND Python3::Interpreter "${LLVM_EXTERNAL_LIT}" ${lit_args} "${PROJECT_BINARY_DIR}/test"
  DEPENDS fold
  USES_TERMINAL VERBATIM)
