function(kernfold_missing what debian conda)
  message(FATAL_ERROR
    "kernfold needs ${what}, which was not found.\n"
    "  Debian, Ubuntu:  sudo apt-get install ${debian}\n"
    "  conda:           conda install -c conda-forge ${conda}\n"
    "If it is installed in an unusual place, add its prefix to CMAKE_PREFIX_PATH.")
endfunction()

find_package(Threads REQUIRED)

# Only fmt's headers are used: src/base/format.cpp compiles its one out-of-line function.
find_path(KERNFOLD_FMT_INCLUDE_DIR fmt/format.h)
if(NOT KERNFOLD_FMT_INCLUDE_DIR)
  kernfold_missing("fmt" libfmt-dev fmt)
endif()
add_library(kernfold_fmt INTERFACE)
target_include_directories(kernfold_fmt SYSTEM INTERFACE ${KERNFOLD_FMT_INCLUDE_DIR})

find_package(CLI11 CONFIG QUIET)
if(NOT CLI11_FOUND)
  kernfold_missing("CLI11" libcli11-dev cli11)
endif()

# llvm-config, unlike LLVM's CMake package, does not demand the development files of libraries
# that we never link (libedit, curl, Z3, libxml2).
function(kernfold_find_llvm_config)
  foreach(name llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config)
    unset(candidate)
    find_program(candidate ${name} NO_CACHE)
    if(candidate)
      execute_process(COMMAND ${candidate} --version OUTPUT_VARIABLE version)
      if(version VERSION_GREATER_EQUAL 19)
        set(KERNFOLD_LLVM_CONFIG ${candidate} CACHE FILEPATH "llvm-config of LLVM 19 or later")
        return()
      endif()
    endif()
  endforeach()
  kernfold_missing("LLVM 19 or later" "llvm-19-dev zlib1g-dev libzstd-dev" "llvmdev zlib zstd")
endfunction()
if(NOT KERNFOLD_LLVM_CONFIG)
  kernfold_find_llvm_config()
endif()

function(kernfold_ask_llvm result)
  execute_process(COMMAND ${KERNFOLD_LLVM_CONFIG} --link-static ${ARGN}
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()
kernfold_ask_llvm(llvm_include_dir --includedir)
kernfold_ask_llvm(llvm_archives --libfiles orcjit native passes asmparser)

find_library(KERNFOLD_ZLIB z)
find_library(KERNFOLD_ZSTD zstd)
if(NOT KERNFOLD_ZLIB OR NOT KERNFOLD_ZSTD)
  kernfold_missing("zlib and zstd, for LLVM" "zlib1g-dev libzstd-dev" "zlib zstd")
endif()

add_library(kernfold_llvm INTERFACE)
target_include_directories(kernfold_llvm SYSTEM INTERFACE ${llvm_include_dir})
target_link_libraries(kernfold_llvm INTERFACE
  ${llvm_archives} ${KERNFOLD_ZLIB} ${KERNFOLD_ZSTD} Threads::Threads ${CMAKE_DL_LIBS} rt)
