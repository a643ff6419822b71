cnnbench_test(formats USES cnnbench_formats ZLIB::ZLIB)
