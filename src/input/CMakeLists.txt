cnnbench_library(input
  SOURCES crop.cpp dataset.cpp imagenet.cpp jpeg.cpp labelled_image.cpp prefetch.cpp replay.cpp resize.cpp
          shards.cpp shuffle.cpp synthetic.cpp
  USES cnnbench_formats)
target_link_libraries(cnnbench_input PRIVATE JPEG::JPEG)
