# shellcheck shell=bash
# The licences of what a bundle holds. Most libraries may be passed on only together with theirs.

# record_field RECORD KEY prints a text from a package's record in conda-meta.
record_field() {
  sed -nE "/\"$2\": ?\"/ { s/.*\"$2\": ?\"([^\"]*)\".*/\1/p; q }" "$1"
}

# copy_package_licence PREFIX RECORD FOLDER
copy_package_licence() {
  local prefix=$1 record=$2 folder=$3 unpacked file
  mkdir -- "$folder"
  # An environment gets no info/; that stays among the installer's downloads.
  unpacked=$(record_field "$record" extracted_package_dir)
  if [[ ! -d $unpacked/info ]]; then
    note "the licence texts of ${folder##*/} are left out, since its download is gone from the cache." \
      "To get them, delete ${prefix%/env} and run again."
  elif [[ -d $unpacked/info/licenses ]]; then
    cp -RL --no-preserve=mode -- "$unpacked/info/licenses/." "$folder"
  fi
  # GCC's libraries install theirs instead.
  while read -r file; do
    [[ ! -f $prefix/$file ]] || install -m 644 -- "$prefix/$file" "$folder"
  done < <(grep -oE '"share/licenses/[^"]+' "$record" | tr -d '"')
  rmdir --ignore-fail-on-non-empty -- "$folder"
}

# copy_licences PREFIX FOLDER takes paths below that environment on standard input. For each package that owns one,
# it adds a line to FOLDER/packages.txt, and a folder with the texts.
copy_licences() {
  local prefix=$1 folder=$2 record package
  local -a records=("$prefix"/conda-meta/*.json)
  mkdir -p -- "$folder"
  touch -- "$folder/packages.txt"
  while read -r record; do
    package=$(basename -- "$record" .json)
    if ! grep -q -- "^$package: " "$folder/packages.txt"; then
      echo "$package: $(record_field "$record" license)" >>"$folder/packages.txt"
      copy_package_licence "$prefix" "$record" "$folder/$package"
    fi
  done < <(sed 's/.*/"&"/' | grep -lF --file=- "${records[@]}")
}

# copy_core_licences PREFIX LIBRARIES FOLDER does so for the program, whose libraries were copied to LIBRARIES.
copy_core_licences() {
  {
    find "$2" -type f -printf 'lib/%P\n'
    printf '%s\n' include/{nlohmann/json.hpp,toml++/toml.h} # compiled into the program
  } | copy_licences "$1" "$3"
}
