#!/usr/bin/env bash
# Checks what cannot be compiled without Apple's tools, and that each check can fail.
#
#   check_language.sh CLANG msl FLATTENED_SHADERS
#   check_language.sh CLANG objc FILE [COMPILER_OPTION...]
set -euo pipefail
here=$(dirname "$0")
clang=$1
language=$2
file=$3
shift 3
options=("$@")
if ! command -v "$clang" >/dev/null; then
  echo "SKIPPED: clang-22 is not installed"
  exit 77
fi
strict=(-fsyntax-only -Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)

check_objc() {
  "$clang" -x objective-c++ -std=c++20 -fobjc-arc -fobjc-runtime=macosx-14.0 -fblocks \
    -isystem "$here/apple" "${strict[@]}" "${options[@]}" - <<<"$1"
}

check_msl() {
  local msl=(-D__METAL_VERSION__=240 -I "$here/dialect" -Wno-unknown-attributes "${strict[@]}") tree
  "$clang" -x c++ -std=c++14 -pedantic-errors -Wconversion -Dconstant=const "${msl[@]}" - \
    <<<"$1" || return
  # OpenCL has the same address spaces, and without its extension no double.
  tree=$("$clang" -x clcpp -cl-std=clc++2021 -cl-no-stdinc -target spir64 "${msl[@]}" \
    -Xclang -cl-ext=-all,+__opencl_c_generic_address_space -Xclang -ast-dump - <<<"$1") || return
  # Metal has no generic address space, which OpenCL gives to a pointer that names none.
  if grep -E "VarDecl .* (used|referenced) [a-z_0-9]+ '[^']*__generic|LambdaExpr" <<<"$tree"; then
    echo "error: a lambda, or a pointer or reference without an address space"
    return 1
  fi
}

source=$(<"$file")
"check_$language" "$source"

# refuses <code to append> <words of the complaint>
refuses() {
  local said
  if said=$("check_$language" "$source"$'\n'"$1" 2>&1) || [[ $said != *"$2"* ]]; then
    printf 'The check does not say "%s" of: %s\n%s\n' "$2" "$1" "$said"
    exit 1
  fi
}

if [[ $language == objc ]]; then
  refuses 'void f(id<MTLCommandBuffer> c) { [c waitUntilComplete]; }' 'waitUntilComplete'
else
  refuses 'float f(float x) { double y = x; return float(y); }' 'double'
  refuses 'float f(float x) { return float(x * 0.1); }' 'double'
  refuses 'float f(threadgroup float* p) { device float* q = (device float*)p; return *q; }' \
    'error'
  refuses 'Four f(constant float* p) { return load_four(p, 0, 4, 0.0F); }' 'load_four'
  refuses 'float f(const float* p) { return *p; }' 'without an address space'
  refuses 'void f(Pair& p) { p.lo = 0.0F; }' 'without an address space'
  refuses 'float f(Pair p) { auto [hi, lo] = p; return hi + lo; }' 'C++17'
fi
