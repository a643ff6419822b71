cnnbench_test(base USES cnnbench_base)
add_dependencies(base_test pool_module)
