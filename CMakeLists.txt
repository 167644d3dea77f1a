cmake_minimum_required(VERSION 3.26)
project(newise LANGUAGES CXX)

option(NEWISE_WERROR "Treat compiler warnings as errors" OFF)
option(NEWISE_NATIVE "Build only for this processor's instruction set, which is quicker" OFF)
option(NEWISE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(NEWISE_CUDA AUTO CACHE STRING
  "The CUDA back end: AUTO (if nvcc is there), ON, OFF, or HOST to run its kernels on the CPU in tests")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE csrc)
# The proofs need IEEE arithmetic, whatever CXXFLAGS says. They hold with or without fused
# multiply-adds.
target_compile_options(settings INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math -fno-math-errno -ffp-contract=fast -Wall -Wextra>)
if(NEWISE_WERROR)
  target_compile_options(settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(NEWISE_SANITIZE)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:${sanitize} -O1 -g1>)
  target_link_options(settings INTERFACE ${sanitize})
endif()

pybind11_add_module(_core NO_EXTRAS
  csrc/bindings.cpp
  csrc/cpu/dispatch.cpp
  csrc/graph/graph.cpp
  csrc/graph/validate.cpp
  csrc/journal_bindings.cpp
  csrc/quadratic/bindings.cpp
  csrc/search/secant.cpp
  csrc/walk/team.cpp)
target_link_libraries(_core PRIVATE settings Threads::Threads)
# The bindings do no arithmetic, and are slow to optimise.
set_source_files_properties(csrc/bindings.cpp csrc/journal_bindings.cpp
  csrc/quadratic/bindings.cpp PROPERTIES
  COMPILE_OPTIONS $<IF:$<BOOL:${NEWISE_SANITIZE}>,-O0,-O1>)

# Add instruction sets from the oldest to the newest. Where objects share an inline function the
# linker keeps the first copy, so no build ever calls one made for a newer processor.
function(add_instruction_set name)
  add_library(cpu_${name} OBJECT csrc/cpu/engine.cpp csrc/cpu/sites.cpp)
  target_compile_definitions(cpu_${name} PRIVATE NEWISE_ISA=${name})
  target_compile_options(cpu_${name} PRIVATE ${ARGN})
  target_link_libraries(cpu_${name} PRIVATE settings)
  target_link_libraries(_core PRIVATE $<TARGET_OBJECTS:cpu_${name}>)
  add_dependencies(_core cpu_${name})
endfunction()

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(baseline)
elseif(NEWISE_SANITIZE OR NEWISE_NATIVE)  # Instrumented code compiles slowly.
  add_instruction_set(baseline -march=native)
else()
  target_compile_definitions(_core PRIVATE NEWISE_X86_BUILDS)
  add_instruction_set(baseline)
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()

if(NEWISE_CUDA STREQUAL AUTO)
  include(CheckLanguage)
  check_language(CUDA)
  set(NEWISE_CUDA OFF)
  if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
    if(nvcc_version MATCHES "release (1[2-9]|[2-9][0-9])")  # C++20 needs CUDA 12.
      set(NEWISE_CUDA ON)
    endif()
  endif()
endif()
if(NEWISE_CUDA STREQUAL HOST)
  target_sources(_core PRIVATE csrc/cuda/host.cpp)
elseif(NEWISE_CUDA)
  # Code for sm_80 also runs on sm_86 and sm_89. Later GPUs compile the PTX.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  # The runtime is linked statically and looks for a driver only when it is first called.
  set_target_properties(_core PROPERTIES
    CUDA_STANDARD 20 CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CUDA_RUNTIME_LIBRARY Static)
  target_sources(_core PRIVATE csrc/cuda/gpu.cu csrc/cuda/blas.cpp)
  target_link_libraries(_core PRIVATE ${CMAKE_DL_LIBS})
  # IEEE division, square root and underflow. A host function called from a kernel is an error.
  target_compile_options(_core PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--ftz=false --prec-div=true
    --prec-sqrt=true --threads=0 --Werror=$<IF:$<BOOL:${NEWISE_WERROR}>,all-warnings,cross-execution-space-call>>)
  if(NEWISE_WERROR)  # No kernel may spill registers to memory.
    target_compile_options(_core PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills>)
  endif()
else()
  target_sources(_core PRIVATE csrc/cuda/absent.cpp)
endif()

install(TARGETS _core DESTINATION newise)
