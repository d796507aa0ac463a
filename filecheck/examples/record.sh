#!/bin/bash
# Records a corpus for the `mutate` and `speed` examples. Install it as a suite's FileCheck, with
# `corpus` and `real` set by a two-line wrapper, and run the suite.
#
# Each call that passes leaves a folder with `check`, `input` and `args` (the other arguments, each
# ended by a NUL).
case=$(mktemp -d "${corpus:?}/XXXXXXXX")
input=-
flags=()
original=("$@")
while (($#)); do
  case $1 in
    -input-file | --input-file) input=$2 && shift ;;
    -input-file=* | --input-file=*) input=${1#*=} ;;
    -*=*) flags+=("$1") ;;
    -*-prefix | -*check-prefixes | -*comment-prefixes | -*check-not | -*dump-input*)
      flags+=("$1=$2") && shift ;;
    -*) flags+=("$1") ;;
    *) cp "$1" "$case/check" ;;
  esac
  shift
done
for flag in "${flags[@]}"; do printf '%s\0' "$flag"; done >"$case/args"
cat "$input" >"$case/input"
"${real:?}" "${original[@]}" <"$case/input"
status=$?
((status == 0)) || rm -r "$case"
exit $status
