# A replay starts each program through floodlit_wrapper PLACE WORDS... It sets these variables:
#   floodlit_records   the folder that floodlit reads afterwards
#   floodlit_line      the index of the current line
#   floodlit_target    the name of the record at which to stop, or nothing
floodlit_wrapper() {
  [[ ! -e $floodlit_records/directory ]] || exit
  # An earlier line may have made the program a function, which comes here a second time.
  if [[ ${floodlit_record-} ]]; then
    "${@:2}"
    return
  fi
  # A loop may come to the same place again, so a record's name ends in a count.
  local floodlit_record floodlit_count=0
  while floodlit_record=$floodlit_records/${floodlit_line}_$1_$((floodlit_count++))
    ! command -p mkdir -m 700 "$floodlit_record" 2>/dev/null; do
    [[ -d $floodlit_record ]] || exit
  done
  shift
  printf '%s\0' "$@" >"$floodlit_record/words"
  [[ $floodlit_record != "$floodlit_records/$floodlit_target" ]] || floodlit_stop

  # Descriptor 9 keeps bash's own report of a crash out of the program's output.
  local floodlit_status=0
  { "$@" 2>&9 9>&- || floodlit_status=$?; } 9>&2 2>/dev/null
  echo $floodlit_status >"$floodlit_record/status"
  return $floodlit_status
}

# Writes down what the program would have been started with, and ends the replay.
floodlit_stop() {
  command -p head -c 268435456 >"$floodlit_records/input"
  command -p env -0 -u _ >"$floodlit_records/environment"
  local option
  for option in n s v; do
    printf 'ulimit -S -%s %s; ' $option "$(ulimit -S -$option)"
  done >"$floodlit_records/limits"
  umask -p >>"$floodlit_records/limits"
  printf %s "$PWD" >"$floodlit_records/directory"
  kill -KILL $$
  exit
}
