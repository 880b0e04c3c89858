#!/usr/bin/env bash
# Installs the built programs in one way, and uses them with the checkout out of sight.
#
#   install_test.sh prefix|archive|deb CMAKE SOURCE_DIR BUILD_DIR PROGRAM...
set -euo pipefail
way=$1 cmake=$2 source=$3 build=$4
programs=("${@:5}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
set -o errtrace
cd "$scratch"

has() { command -v "$1" >/dev/null; }
pack() { "$(dirname "$cmake")/cpack" --config "$build/CPackConfig.cmake" -G "$1" -B "$scratch"; }

# Every packaged library that a program names is in Depends, and so is MPI's launcher.
check_depends() {
  local depends program library file owner
  depends=$(dpkg-deb --field ./*.deb Depends)
  echo "Depends: $depends"
  [[ $depends == *libc6* && $depends != *-dev* ]]
  for program in "${programs[@]/#/$prefix/bin/}" $(find "$prefix" -type f -name '*.so*'); do
    for library in $(objdump -p "$program" | awk '$1 == "NEEDED" {print $2}'); do
      file=$(ldd "$program" | awk -v name="$library" '$1 == name {print $3}')
      [[ -n $file ]] || continue
      owner=$(dpkg-query --search "$(realpath "$file")" 2>/dev/null) || continue
      [[ " $depends," == *" ${owner%%:*}"[,\ ]* ]]
    done
  done
  if [[ $depends == *libopenmpi* ]]; then [[ $depends == *openmpi-bin* ]]; fi
}

case $way in
  prefix)
    "$cmake" --install "$build" --prefix "$scratch/first"
    prefix="$scratch/moved here"
    mv first "$prefix"
    ;;
  archive)
    pack TGZ
    prefix=$scratch/unpacked
    mkdir "$prefix"
    tar -xzf moebench-*.tar.gz -C "$prefix" --strip-components=1
    ;;
  deb)
    if ! has dpkg-shlibdeps || ! has file; then
      echo "skipped: a .deb needs dpkg-dev and file"
      exit 77
    fi
    pack DEB
    dpkg-deb --extract ./*.deb root
    prefix=$scratch/root/usr
    check_depends
    ;;
esac
[[ $(cd "$prefix/bin" && echo *) == "${programs[*]}" ]]

# shellcheck disable=SC2016
hidden=(unshare --mount --map-root-user sh -c
  'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"' sh "$build" "$source")
if [[ $scratch == "$source"/* || $scratch == "$build"/* ]] || ! "${hidden[@]}" true 2>/dev/null; then
  echo "The checkout cannot be hidden here; only the programs' library paths are checked."
  hidden=(env)
fi

check_manual() {
  local page=$prefix/share/man/man1/$1.1 text
  "$prefix/bin/$1" --manual | cmp - "$page"
  has man && has groff || return 0
  text=$(MANWIDTH=80 groff -man -ww -Tutf8 -P-cbou "$page" 2>warnings)
  diff /dev/null warnings
  [[ $text == *"$1 report"* && $text == *"--out DIR"* ]]
  [[ $(MANPATH=$prefix/share/man man -w "$1") == */man1/"$1".1 ]]
}

# The example builds against the install alone, and its sums are right on 1 and 3 ranks.
check_example() {
  local launcher
  launcher=$("$cmake" -N -LA "$build" | sed -n 's/^MPIEXEC_EXECUTABLE:[A-Z]*=//p')
  (($(wc -l <"$prefix/share/moebench/examples/moe_layer.cpp") < 100))
  "${hidden[@]}" "$cmake" -S "$prefix/share/moebench/examples" -B example \
    "-DCMAKE_PREFIX_PATH=$prefix" >/dev/null
  "${hidden[@]}" "$cmake" --build example >/dev/null
  [[ $("${hidden[@]}" example/moe_layer) == *"every sum is right" ]]
  [[ $("${hidden[@]}" "$launcher" -n 3 example/moe_layer) == *"every sum is right" ]]
}

# usage: offered PROGRAM WORD...
offered() (
  # shellcheck source=/dev/null
  source "$prefix/share/bash-completion/completions/$1"
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  "$(complete -p "$1" | awk '{print $3}')"
  echo "${COMPREPLY[*]}"
)

for program in "${programs[@]}"; do
  if has objdump; then
    paths=$(objdump -p "$prefix/bin/$program" | awk '$1 ~ /^(RUNPATH|RPATH|NEEDED)$/')
    [[ $paths != *"$source"* && $paths != *"$build"* ]]
  fi
  if [[ $program == moebench ]]; then
    arguments=(coll --op allreduce --sizes 8 --backend "mpi,shm" --samples 1)
    row='^coll,allreduce,shm,ok,1,'
  else
    arguments=(--kernel realized_fused --shape 4x1024 --backend cpu1)
    row='^primitives,realized_fused,cpu1,ok,'
  fi
  "${hidden[@]}" "$prefix/bin/$program" "${arguments[@]}" --out "run-$program" >/dev/null
  grep -q "$row" "run-$program/summary.csv"
  check_manual "$program"
  [[ $(offered "$program" rep) == report ]]
  [[ $(offered "$program" report --ou) == --out ]]
  [[ $(offered "$program" report "run-$program/r") == "run-$program/raw" ]]
done
if [[ ${programs[0]} == moebench ]]; then
  [[ $prefix/libexec/moebench/all_reduce_perf -ef $prefix/bin/moebench ]]
  [[ $(ldd "$prefix/bin/moebench") == *"libmoebench_comm.so"*"=> $prefix/"* ]]
  check_example
  if [[ -n $(find "$build" -name onednn.so) ]]; then
    "${hidden[@]}" "$prefix/bin/moebench" layer --hidden 8 --intermediate 8 --experts 2 --topk 1 \
      --backend shm --samples 1 --out run-layer >/dev/null
  fi
fi
