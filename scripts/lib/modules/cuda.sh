# shellcheck shell=bash
# The CUDA toolkit under $CNNBENCH_CUDA, else one of the machine's that holds cuDNN 9 and NCCL, else that of
# conda-forge. A machine without NVIDIA's driver downloads none, and so has no module unless it has a toolkit.

# first_folder_with FILE FOLDER... prints the first of the folders that holds the file.
first_folder_with() {
  local file=$1 folder
  shift
  for folder in "$@"; do
    if [[ -e $folder/$file ]]; then
      echo "$folder"
      return
    fi
  done
  return 1
}

# toolkit_options ROOT prints the options for that toolkit. Fails if the engine cannot be built with it. A cuDNN
# in /usr/include is of no use, since that folder would shadow the headers of our g++.
toolkit_options() {
  local root=$1 release cudnn_headers nccl_headers cudnn nccl
  local -a includes=("$root/include" "$root"/targets/*/include) libraries=("$root"/lib{64,} "$root"/targets/*/lib)
  release=$("$root/bin/nvcc" --version 2>/dev/null | sed -n 's/.*release \([0-9]*\)\..*/\1/p') || return
  # An older nvcc cannot read the headers of our g++.
  ((${release:-0} >= 13)) &&
    first_folder_with cublasLt.h "${includes[@]}" >/dev/null &&
    cudnn_headers=$(first_folder_with cudnn_graph.h "${includes[@]}") &&
    nccl_headers=$(first_folder_with nccl.h "${includes[@]}") &&
    cudnn=$(first_folder_with libcudnn.so.9 "${libraries[@]}") &&
    nccl=$(first_folder_with libnccl.so.2 "${libraries[@]}") || return
  printf '%s\n' "-DCUDAToolkit_ROOT=$root" "-DCNNBENCH_cudnn_HEADERS=$cudnn_headers" \
    "-DCNNBENCH_cudnn_LIBRARY=$cudnn/libcudnn.so.9" "-DCNNBENCH_nccl_HEADERS=$nccl_headers" \
    "-DCNNBENCH_nccl_LIBRARY=$nccl/libnccl.so.2"
}

machines_toolkit_options() {
  local nvcc
  { nvcc=$(command -v nvcc) && nvcc=$(readlink -f -- "$nvcc") && toolkit_options "${nvcc%/bin/nvcc}"; } ||
    toolkit_options "$(readlink -f /usr/local/cuda)"
}

if [[ ${CNNBENCH_CUDA:-conda} != conda ]]; then
  toolkit_options "$CNNBENCH_CUDA" ||
    fail "CNNBENCH_CUDA is $CNNBENCH_CUDA, but that is no CUDA 13 toolkit with cuBLASLt, cuDNN 9 and NCCL in it." \
      "Give the folder of one, or 'conda' for that of conda-forge."
elif [[ -n ${CNNBENCH_CUDA:-} ]] || { ! machines_toolkit_options && has_nvidia_driver; }; then
  prefix=$(environment_prefix cuda)
  toolkit_options "$prefix" || fail "the CUDA toolkit in $prefix is damaged. Delete ${prefix%/env} and run again."
fi
