# Takes cuobjdump's resource usage and PTX, demangled. See check_code.sh.

function refuse(name, reason) {
  if (!said[name, reason]++) print "FAILED " name " " reason
  failed = 1
}

function short_name(text) {
  gsub(/dtpack::kernels::|\(anonymous namespace\)::/, "", text)
  sub(/^.*(Function|\.entry|\.func) +(\([^)]*\) +)?(void +)?/, "", text)
  sub(/\(.*/, "", text)
  return text
}

/^ *Function / { name = short_name($0) }
/^ *REG:/ {
  print name, $1, $2
  has_machine_code[name]
  # Spilled registers lie in the stack frame.
  if ($0 !~ / STACK:0 / || $0 !~ / LOCAL:0 /) refuse(name, "has a stack frame or spills")
}

/\.(entry|func) / { name = short_name($0) }
/\.entry / { kernels[name] }
# ptxas turns these into long sequences or calls. Wider ones are calls in the PTX already.
/(^|[ \t])(div|rem)\.[su](16|32|64)/ || /__u?(div|mod)[dt]i3/ { refuse(name, "divides integers") }
/(^|[ \t])ld\.global[.a-z]*\.(v4\.[bsuf]32|v2\.[bsuf]64)/ { loads[name] = 1 }
/(^|[ \t])st\.global[.a-z]*\.(v4\.[bsuf]32|v2\.[bsuf]64)/ { stores[name] = 1 }

END {
  for (name in has_machine_code) if (!(name in kernels)) refuse(name, "has no PTX to read")
  for (name in kernels) {
    ++count
    if (!(name in has_machine_code)) refuse(name, "has no machine code to read")
    if (name ~ /^divide</) continue  # It moves no layout.
    # These take narrow words on the layout's side, and vectors on the packed side only.
    is_staged = name ~ /StagedMover|FieldsMover/
    packs = name ~ /, true, /
    if (!loads[name] && !(is_staged && packs)) refuse(name, "has no 16-byte load")
    if (!stores[name] && !(is_staged && !packs)) refuse(name, "has no 16-byte store")
  }
  if (count == 0) refuse("the input", "has no kernels")
  exit failed
}
