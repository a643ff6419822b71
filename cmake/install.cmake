# What is installed beside the targets, which install themselves.

# The program finds its modules from its own file, so an installation can be moved.
file(RELATIVE_PATH installed_modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/cnnbench)
set_property(SOURCE src/base/module.cpp TARGET_DIRECTORY cnnbench_base
  PROPERTY COMPILE_DEFINITIONS CNNBENCH_INSTALLED_MODULES="${installed_modules}")

foreach(name tf_cnn_benchmarks all_reduce_benchmark)
  install(PROGRAMS scripts/tf_cnn_benchmarks/tf_cnn_benchmarks.py TYPE BIN RENAME ${name}.py)
endforeach()

# As in the checkout, so that the links between them hold.
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)

# The program prints these from its table of flags.
function(cnnbench_install_completion shell folder name)
  set(script ${PROJECT_BINARY_DIR}/completion.${shell})
  # The file may be root's, from an earlier installation.
  install(CODE "file(REMOVE [[${script}]])
    execute_process(COMMAND [[$<TARGET_FILE:cnnbench>]] completion ${shell} OUTPUT_FILE [[${script}]]
      COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  cnnbench_install_completion(bash bash-completion/completions cnnbench)
  cnnbench_install_completion(zsh zsh/site-functions _cnnbench)
  cnnbench_install_completion(fish fish/vendor_completions.d cnnbench.fish)
endif()
