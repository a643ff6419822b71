cnnbench_test(input USES cnnbench_input JPEG::JPEG PNG::PNG hwy::hwy)
